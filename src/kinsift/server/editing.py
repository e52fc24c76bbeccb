"""Naming a cluster from the workbench, with a preview and an undo."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kinsift.analysis.collection import clusters
from kinsift.analysis.collection.collection import BYTES_AT_ONCE, ROWS_AT_ONCE, Collection, within_weight
from kinsift.analysis.collection.database import Database
from kinsift.analysis.collection.identity import featurizer_digest, model_digest
from kinsift.analysis.discover.grouping import company_of
from kinsift.analysis.discover.naming import enroll_cluster
from kinsift.analysis.rescan import rescan
from kinsift.analysis.service import Refusal
from kinsift.model.file.container import locked
from kinsift.model.model import Model

UNDO_STEPS = 5


@dataclass(frozen=True)
class Preview:
    lines: list[str]
    outcome: str  # the digest of the model that it would give


@dataclass(frozen=True)
class _Step:
    description: str
    before: Model
    outcome: str
    rescanned: list[int]


class Editor:
    """Changes the model's file, and rescans the samples of `database` that the change is likeliest to touch."""

    def __init__(self, path: Path, database: Database) -> None:
        self.path, self.database = path, database
        self._steps: list[_Step] = []

    @property
    def last_step(self) -> str | None:
        return self._steps[-1].description if self._steps else None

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
        lines = [f"{count:,} samples would go {move}" for move, count in moves.most_common()]
        return Preview([*change.lines(), *lines], _digest(change.after))

    def name(self, source: Database, id: str, family: str, previewed: str) -> list[str]:
        with locked(self.path):
            model = Model.load(self.path)
            change = enroll_cluster(Collection(model, source), id, family)
            if _digest(change.after) != previewed:
                raise Refusal("the model or the cluster has changed since the preview: look at a new one")
            numbers = _near(Collection(model, self.database), id if source is self.database else None)
            change.after.save(self.path)
            step = _Step(f"naming {id} {family.strip()}", model, previewed, numbers)
            self._steps = [*self._steps, step][-UNDO_STEPS:]
        rescan(Collection(change.after, self.database), numbers)
        return change.lines()

    def undo(self) -> str:
        with locked(self.path):
            if not self._steps:
                raise Refusal("there is nothing to undo")
            step = self._steps[-1]
            if _digest(Model.load(self.path)) != step.outcome:
                self._steps = []
                raise Refusal("the model has been changed elsewhere since: take the family out with `kinsift remove`")
            step.before.save(self.path)
            self._steps.pop()
        collection = Collection(step.before, self.database)
        since = self.database.column("SELECT number FROM samples WHERE model = ?", step.outcome)
        rescan(collection, {*step.rescanned, *since})
        return step.description


def _digest(model: Model) -> str:
    return model_digest(model, featurizer_digest(model))


def _called(verdict: str, family: object) -> object:
    return verdict if family is None else family


def _near(collection: Collection, id: str | None) -> list[int]:
    """The cluster, its unknown relatives and the latest samples: judging a large collection whole takes minutes."""
    database = collection.database
    members: Sequence[int] = clusters.members(database, clusters.current_id(database, id)) if id else []
    sql = f"SELECT number, weight FROM samples WHERE featurizer = ? ORDER BY number DESC LIMIT {ROWS_AT_ONCE}"
    latest = within_weight(database.query(sql, collection.featurizer), BYTES_AT_ONCE)
    return sorted({*members, *company_of(collection, list(members[:ROWS_AT_ONCE])), *latest})
