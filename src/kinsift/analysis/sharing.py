"""Handing families to a partner, and taking theirs in."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kinsift._util.progress import Progress, silent
from kinsift.analysis.collection.identity import featurizer_digest
from kinsift.errors import ModelError
from kinsift.model.edits import Edits
from kinsift.model.enroll import Change, enroll_labelled, known_label, with_added_goodware
from kinsift.model.model import Model


def exported(model: Model, families: Sequence[Any] = (), progress: Progress = silent) -> Model:
    """A model of these families, or of all, that holds no path or file name, and no trace of its edits."""
    labels = [known_label(model, family) for family in families] or model.families
    chosen = model.references[np.flatnonzero(np.isin(model.references.labels, labels))]
    ids = [sha256 or f"{digest:016x}" for sha256, digest in zip(chosen.sha256, chosen.digests.tolist(), strict=True)]
    marks = [mark and hashlib.sha256(mark.encode(errors="replace")).hexdigest()[:16] for mark in chosen.marks]
    nameless, unedited = replace(chosen, ids=ids, marks=marks), replace(model, edits=Edits())
    if len(chosen) == len(model.references):
        return replace(unedited, references=nameless)
    if not model.recipe.is_default or model.input_kind.has_pictures:
        raise ModelError("this model's method keeps what it learned from all its families, so export it whole")
    return unedited.with_references(nameless, progress, afresh=True)


def imported(model: Model, other: Model, *, move: bool = False, progress: Progress = silent) -> Change:
    """The other model's families join this one, and so does its goodware, without which they would name strangers."""
    if other.extractor_mismatch:
        raise ModelError(other.extractor_mismatch)
    if featurizer_digest(other) != featurizer_digest(model):
        raise ModelError(
            "the two models have different features: families pass between models of programs that have the same "
            "--views, and between models that come from one training"
        )
    start, notes = model, []
    if other.extra.background is not None and model.recipe.is_default and model.input_kind.takes_goodware:
        with_goodware = with_added_goodware(model, other.extra.background, progress)
        start, notes = with_goodware.after, with_goodware.notes
    change = enroll_labelled(start, other.references, move=move, progress=progress)
    return Change(model, change.after, notes + change.notes)
