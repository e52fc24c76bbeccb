"""Naming a cluster from the workbench, with a preview and an undo."""

from __future__ import annotations

import secrets
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kinsift._util.counting import counted
from kinsift.analysis.collection import clusters
from kinsift.analysis.collection.collection import ROWS_AT_ONCE, Collection
from kinsift.analysis.collection.database import Database, storable
from kinsift.analysis.collection.identity import featurizer_digest, model_digest
from kinsift.analysis.discover.grouping import company_of
from kinsift.analysis.discover.naming import enroll_cluster
from kinsift.analysis.rejudging import latest_samples
from kinsift.analysis.rescan import rescan
from kinsift.analysis.service import Refusal
from kinsift.model.file.container import locked
from kinsift.model.model import Model

MODELS_KEPT = 5  # as they were before the latest namings
Enrolled = tuple[str, Any]  # a model's sample: its identity and its family


@dataclass(frozen=True)
class Preview:
    lines: list[str]
    outcome: str  # the digest of the model that it would give


@dataclass(frozen=True)
class Named:
    lines: list[str]
    receipt: str | None  # which undoes it. Only the caller learns it. None if nothing changed
    touched: list[int]  # the samples of the cluster's collection whose verdicts are likeliest to have changed


@dataclass
class _Naming:
    added: frozenset[Enrolled]
    outcome: str
    before: Model | None


class Editor:
    """Changes the model's file, and rescans the samples of the `written` collection that this is likeliest to touch."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.outcome: str | None = None  # the digest of the model that it wrote last
        self._namings: dict[str, _Naming] = {}  # by receipt, the latest last

    def preview(self, source: Database, id: str, family: str) -> Preview:
        collection = Collection(Model.load(self.path), source)
        change = enroll_cluster(collection, id, family)
        found = rescan(Collection(change.after, source), _near(collection, id), dry_run=True)
        moves = Counter(
            f"from {_called(each.before.verdict.verdict, each.before.verdict.family)} "
            f"to {_called(each.verdict.verdict, each.verdict.family)}"
            + (" (in this cluster)" if each.before.cluster == id else " (outside it)")
            for each in found.changed
        )
        lines = [f"{counted(count, 'sample')} would go {move}" for move, count in moves.most_common()]
        return Preview([*change.lines(), *lines], _digest(change.after))

    def name(self, source: Database, id: str, family: str, previewed: str, written: Database) -> Named:
        with locked(self.path):
            model = Model.load(self.path)
            change = enroll_cluster(Collection(model, source), id, family)
            if _digest(change.after) != previewed:
                raise Refusal("the model or the cluster has changed since the preview: look at a new one")
            if change.after is model:
                return Named(change.lines(), None, [])
            touched = _near(Collection(model, source), id)
            change.after.save(self.path)
            self.outcome = previewed
            added = frozenset(_enrolled(change.after)) - frozenset(_enrolled(model))
            receipt = self._note(_Naming(added, previewed, model))
            collection = Collection(change.after, written)
            # Under the lock, or a slow rescan would write over the verdicts of a later naming.
            rescan(collection, touched if source is written else latest_samples(collection))
        return Named(change.lines(), receipt, touched)

    def undo(self, receipt: str, written: Database) -> None:
        """Take back that naming alone. All else that has been done to the model since stays."""
        with locked(self.path):
            if not (naming := self._namings.get(receipt)):
                raise Refusal("this naming has been undone or replaced already, or the service has been restarted")
            model = Model.load(self.path)
            restored = _without(model, naming)
            restored.save(self.path)
            del self._namings[receipt]
            collection = Collection(restored, written)
            self.outcome = collection.model_digest
            (family,) = {family for _, family in naming.added}
            sql = "SELECT number FROM samples WHERE verdict != 'unknown' AND nearest = ? OR model = ?"
            rescan(collection, {*written.column(sql, storable(family), _digest(model)), *latest_samples(collection)})

    def _note(self, naming: _Naming) -> str:
        # Samples that were taken out elsewhere and are now named again belong to the later naming.
        self._namings = {key: each for key, each in self._namings.items() if each.added.isdisjoint(naming.added)}
        receipt = secrets.token_hex(16)
        self._namings[receipt] = naming
        for older in list(self._namings.values())[:-MODELS_KEPT]:
            older.before = None
        return receipt


def _without(model: Model, naming: _Naming) -> Model:
    if naming.before and _digest(model) == naming.outcome:
        return naming.before
    enrolled = _enrolled(model)
    if not naming.added.issubset(enrolled):
        raise Refusal("its samples have been renamed, moved or removed elsewhere since, so nothing was undone")
    kept = np.flatnonzero([sample not in naming.added for sample in enrolled])
    edits = model.edits.after_removing(identity for identity, _ in naming.added)
    return replace(model, edits=edits).with_references(model.references[kept])


def _enrolled(model: Model) -> list[Enrolled]:
    references = model.references
    return list(zip(references.identities().tolist(), references.labels.tolist(), strict=True))


def _digest(model: Model) -> str:
    return model_digest(model, featurizer_digest(model))


def _called(verdict: str, family: object) -> object:
    return verdict if family is None else family


def _near(collection: Collection, id: str) -> list[int]:
    """The cluster, its unknown relatives and the latest samples: judging a large collection whole takes minutes."""
    database = collection.database
    members = clusters.members(database, clusters.current_id(database, id))
    return sorted({*members, *company_of(collection, members[:ROWS_AT_ONCE]), *latest_samples(collection)})
