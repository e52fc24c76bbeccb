"""Training into a file that holds a model already, without losing what has been enrolled or corrected there."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kinsift._util import destinations
from kinsift._util.progress import Progress, silent
from kinsift.analysis.collection.identity import featurizer_digest
from kinsift.errors import ModelError, OutdatedModelWarning
from kinsift.model.edits import Edits
from kinsift.model.enroll import with_goodware
from kinsift.model.file.container import locked
from kinsift.model.model import Model
from kinsift.model.recipe import Recipe
from kinsift.model.references import References
from kinsift.model.saving import REPLACE_HINT, Work
from kinsift.samples import Batch

NAMES_SHOWN = 5


@dataclass(frozen=True)
class Destination:
    path: Path
    inputs: Sequence[Path]  # of the training
    replace: bool = False  # whatever the file holds

    def check(self, batch: Batch, recipe: Recipe) -> None:
        """Refuse before the training what `save` would refuse after it."""
        held = None if self.replace else Work.in_file(self.path)
        if held is None:
            return
        self._check_unrecorded(held, {(origin.sha256, origin.family) for origin in batch.origins})
        if _needs_old_features(held, {origin.sha256 or "" for origin in batch.origins}):
            old, featurizer = self._old_model(), recipe.build(batch.kind)[0].fit(batch.samples)
            self._check_same_features(old, replace(old, kind=batch.kind, featurizer=featurizer))

    def save(self, trained: Model, progress: Progress = silent) -> tuple[Model, list[str]]:
        """The model as it was saved, and what it has kept. Edits that were made during the training count too."""
        model, notes = trained, list[str]()
        with locked(self.path):
            destinations.MODEL.check(self.path)
            held = None if self.replace else Work.in_file(self.path)
            if held:
                self._check_unrecorded(held, Work.of(trained).labels())
            if held and not held.edits.is_empty:
                old = self._old_model()
                if _needs_old_features(held, set(trained.references.sha256)):
                    self._check_same_features(old, trained)
                model = _with_edits_of(old, trained, progress)
                notes = _what_was_kept(model)
            model.save(self.path)
        return model, notes

    def _old_model(self) -> Model:
        with warnings.catch_warnings(action="ignore", category=OutdatedModelWarning):
            return Model.load(self.path)

    def _check_same_features(self, old: Model, new: Model) -> None:
        if featurizer_digest(old) != featurizer_digest(new):
            raise ModelError(
                f"{self.path} holds enrolments or corrections that a model with other features cannot take over: "
                f"{REPLACE_HINT} and enrol again"
            )

    def _check_unrecorded(self, held: Work, labels: set[tuple[Any, Any]]) -> None:
        """An earlier release kept no record of edits, so what this training would not give back may have been one."""
        if held.edits.is_complete:
            return
        references, edits = held.references, held.edits
        hashes, families = {sha256 for sha256, _ in labels}, {family for _, family in labels}
        renamed, enrolled = {name for _, name in edits.names}, edits.enrolled
        doubtful = set()
        rows = zip(references.identities().tolist(), references.sha256, references.ids, references.labels, strict=True)
        for sample, sha256, id, family in rows:
            if sample in enrolled or family in renamed:
                continue
            is_relabelled = sha256 in hashes and (sha256, family) not in labels
            is_from_elsewhere = sha256 not in hashes and not self._is_among_inputs(id)
            if family not in families or (sha256 and (is_relabelled or is_from_elsewhere)):
                doubtful.add(family)
        if doubtful:
            raise ModelError(
                f"{self.path} is from an earlier kinsift, and holds samples of {_some(doubtful)} that may have been "
                f"enrolled or corrected: add them to the training samples, or {REPLACE_HINT}"
            )

    def _is_among_inputs(self, id: str) -> bool:
        file = Path(id.partition("!")[0]).absolute()
        return any(file.is_relative_to(path.absolute()) for path in self.inputs)


def _needs_old_features(held: Work, hashes: set[str]) -> bool:
    """A hash finds a file among the training samples. All else that was edited is known only by its features."""
    edits = held.edits
    removed_rows = not all(held.references.sha256) and bool(edits.removed)
    return bool(edits.enrolled - hashes) or edits.has_goodware or removed_rows


def _with_edits_of(old: Model, trained: Model, progress: Progress) -> Model:
    references, samples = trained.references, trained.references.identities().tolist()
    labels = references.labelled_identities()
    names = _names_still_to_give(old, labels)
    enrolled = old.edits.enrolled
    corrections = {sample: family for sample, family in Work.of(old).labels() if sample in enrolled}
    removed = set(old.edits.removed)

    renamed = [None if sample in removed else names.get(label, label) for sample, label in labels]
    families = [corrections.get(sample, family) for sample, family in zip(samples, renamed, strict=True)]
    added = set(corrections) - set(samples)
    moved = {sample for sample, before, after in zip(samples, renamed, families, strict=True) if before != after}
    edits = Edits().with_names(names)
    edits = edits.changed(old.edits.has_goodware, added=added, moved=moved, removed=removed - set(corrections))

    model = replace(trained, edits=edits)
    if old.edits.has_goodware:
        model = with_goodware(model, old.extra.background)
    elif not added and families == references.labels.tolist():
        return model
    kept = _labelled(references, families)
    if added:
        kept += old.references[np.flatnonzero(np.isin(old.references.identities(), list(added)))]
    return model.with_references(kept, progress)


def _names_still_to_give(old: Model, labels: list[tuple[str, Any]]) -> dict[Any, Any]:
    """Without the labels that have been corrected in the training samples too, and so may mean another family now."""
    family_of = dict(Work.of(old).labels())
    met = {(label, family_of[sample]) for sample, label in labels if sample in family_of}
    present = {name for _, name in met}
    return {label: name for label, name in old.edits.names if name not in present or (label, name) in met}


def _labelled(references: References, families: list[Any]) -> References:
    """Without the samples whose family is None."""
    rows = np.flatnonzero([family is not None for family in families])
    return replace(references[rows], labels=np.array([families[row] for row in rows]))


def _what_was_kept(model: Model) -> list[str]:
    edits, enrolled = model.edits, model.edits.enrolled
    families = {family for sample, family in Work.of(model).labels() if sample in enrolled}
    renamed = [f"{label} to {name}" for label, name in edits.names if name not in (label, None)]
    removed = [label for label, name in edits.names if name is None]
    kept = {
        f"{len(enrolled)} samples enrolled into {_some(families)}": enrolled,
        f"the renaming of {_some(renamed)}": renamed,
        f"the removal of {_some(removed)}": removed,
        f"the removal of {len(edits.removed)} samples": edits.removed,
        "the goodware": edits.has_goodware,
    }
    listing = "; ".join(text for text, is_there in kept.items() if is_there)
    return [f"Kept from the model that was there: {listing}. --replace starts afresh."] if listing else []


def _some(names: Any) -> str:
    shown = sorted(map(str, names))
    more = f" and {len(shown) - NAMES_SHOWN} more" if len(shown) > NAMES_SHOWN else ""
    return ", ".join(shown[:NAMES_SHOWN]) + more
