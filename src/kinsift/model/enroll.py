"""Changing a model's families without its training files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from kinsift._util.progress import Progress, silent
from kinsift.errors import ModelError
from kinsift.inputs.labels.families import family_key, is_unlabelled
from kinsift.model.model import Model
from kinsift.model.own_code import own_code_notes
from kinsift.model.references import References, stack_rows
from kinsift.openset.capabilities import InitialisesClasses
from kinsift.openset.numerics.digests import row_digests
from kinsift.openset.recognizer import Recognizer, Vectors
from kinsift.samples import Batch


@dataclass(frozen=True)
class Change:
    """A model after an edit, and what the edit did. `after` is `before` itself if there was nothing to do."""

    before: Model
    after: Model
    notes: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        if self.after is self.before:
            return [*self.notes, "Nothing changes."]
        old, new = _family_sizes(self.before), _family_sizes(self.after)
        resized = {name for name, _ in old.items() ^ new.items()}
        sizes = [f"{name}: {old.get(name, 0)} -> {new.get(name, 0)} samples" for name in sorted(resized)]
        thresholds = (f"{model.calibration.threshold:.4g}" for model in (self.before, self.after))
        return [*self.notes, *sizes, f"threshold: {' -> '.join(thresholds)}"]


def _family_sizes(model: Model) -> dict[Any, int]:
    return dict(zip(model.families.tolist(), np.bincount(model.references.classes).tolist(), strict=True))


def enroll(
    model: Model,
    batch: Batch,
    family: Any,
    *,
    also: References | None = None,
    move: bool = False,
    initialisation: str | None = None,
    progress: Progress = silent,
) -> Change:
    """Add samples to a new or known family. With `move`, take them out of any other family that has them."""
    family = _new_label(model, family)
    offered = model.references_for(batch.samples, [family] * len(batch.origins), batch.origins)
    together = offered if also is None else offered + replace(also, labels=np.array([family] * len(also)))
    change = enroll_references(model, together, family, move=move, initialisation=initialisation, progress=progress)
    notes = [f"{left} opaque samples were left out."] if (left := len(batch.origins) - len(offered)) else []
    return replace(change, notes=notes + change.notes)


def enroll_references(
    model: Model,
    offered: References,
    family: Any,
    *,
    move: bool = False,
    initialisation: str | None = None,
    progress: Progress = silent,
) -> Change:
    """As `enroll`, for samples that this model's features have been made of already. Their labels are ignored."""
    labelled = replace(offered, labels=np.array([_new_label(model, family)] * len(offered)))
    return enroll_labelled(model, labelled, move=move, initialisation=initialisation, progress=progress)


def enroll_labelled(
    model: Model,
    offered: References,
    *,
    move: bool = False,
    initialisation: str | None = None,
    progress: Progress = silent,
) -> Change:
    """As `enroll_references`, with each sample into the family of its label."""
    if model.extractor_mismatch:
        raise ModelError(model.extractor_mismatch)
    spellings = {name: _new_label(model, name) for name in np.unique(offered.labels).tolist()}
    offered = replace(offered, labels=np.array([spellings[name] for name in offered.labels.tolist()]))
    held_rows = _rows_of(model.references.identity_list, set(offered.identity_list))
    held, wanted = model.references[held_rows].labelled_identities(), offered.labelled_identities()
    first_rows = {pair: row for row, pair in reversed(list(enumerate(wanted)))}
    new_pairs = first_rows.keys() - set(held)
    claimed = {sample: first_rows[sample, family] for sample, family in (first_rows if move else sorted(new_pairs))}
    elsewhere = np.array([pair[0] in claimed and pair not in first_rows for pair in held], bool)
    if elsewhere.any() and not move:
        sample, family = held[int(elsewhere.argmax())]
        raise ModelError(
            f"{offered.ids[claimed[sample]]} is already a sample of {family}: to relabel it, give --move (move=True)"
        )
    added = offered[np.array([first_rows[pair] for pair in sorted(new_pairs)], int)]
    if not len(added) and not elsewhere.any():
        return Change(model, model)
    notes = _resemblances(model, added) + own_code_notes(model.featurizer, added) if len(added) else []
    source = model if initialisation is None else _initialised(model, initialisation)
    corrected = [*added.identity_list, *model.references[held_rows[elsewhere]].identity_list]
    source = replace(source, edits=model.edits.after_enrolling(corrected, model.references))
    kept = model.references[np.delete(np.arange(len(model.references)), held_rows[elsewhere])]
    return Change(model, source.with_references(kept + added, progress), notes)


def _rows_of(texts: list[str], wanted: set[str]) -> np.ndarray:
    return np.array([row for row, text in enumerate(texts) if text in wanted], int)


def add_goodware(model: Model, batch: Batch, progress: Progress = silent) -> Change:
    """What these programs hold then counts for no family."""
    if not (model.recipe.is_default and model.input_kind.takes_goodware):
        raise ModelError("goodware can be added only to a model of programs that has the default method")
    return with_added_goodware(model, model.featurizer.transform(batch.samples), progress)


def with_added_goodware(model: Model, offered: Vectors, progress: Progress = silent) -> Change:
    changed = with_goodware(model, offered)
    added = _count_goodware(changed) - _count_goodware(model)
    if not added:
        return Change(model, model)
    changed = replace(changed, edits=model.edits.changed(has_goodware=True))
    return Change(model, changed.with_references(model.references, progress), [f"{added} goodware samples were added."])


def with_goodware(model: Model, offered: Vectors) -> Model:
    """It has yet to be refitted."""
    held = model.extra.background
    background = offered if held is None else stack_rows([held, offered])
    background = background[np.unique(row_digests(background), return_index=True)[1]]
    return replace(model, extra=replace(model.extra, background=background))


def _count_goodware(model: Model) -> int:
    return 0 if model.extra.background is None else len(np.unique(row_digests(model.extra.background)))


def remove(model: Model, families: Sequence[Any], progress: Progress = silent) -> Change:
    labels = [known_label(model, family) for family in families]
    gone = np.isin(model.references.labels, labels)
    edited = replace(model, edits=model.edits.after_renaming(labels, None, model.references))
    return Change(model, edited.with_references(model.references[np.flatnonzero(~gone)], progress))


def remove_samples(model: Model, names: Sequence[str], progress: Progress = silent) -> Change:
    """Take out the samples that have these SHA-256 hashes or ids."""
    references = model.references
    gone = np.zeros(len(references), bool)
    for name in names:
        named = np.union1d(_rows_of(references.ids, {name}), _rows_of(references.sha256, {name.lower()} - {""}))
        if not len(named):
            raise ModelError(f"the model has no sample with the SHA-256 hash or id {name}")
        if len(set(references[named].identity_list)) > 1:
            raise ModelError(f"{len(named)} different samples have the id {name}, so it cannot tell which to remove")
        gone[named] = True
    edited = replace(model, edits=model.edits.after_removing(references[np.flatnonzero(gone)].identity_list))
    return Change(model, edited.with_references(references[np.flatnonzero(~gone)], progress))


def rename(model: Model, old: Any, new: Any) -> Change:
    """Only the name changes: every score stays as it is."""
    old, taken = known_label(model, old), _new_label(model, new)
    if taken != old and taken in model.families:
        raise ModelError(f"the model already has a family {taken}: merge the two, or choose another name")
    references = _relabelled(model.references, [old], _as_label(model, new))
    names = [_as_label(model, new) if name == old else name for name in model.families.tolist()]
    renumbering = np.argsort(np.argsort(names))
    if model.renumbering is not None:
        renumbering = renumbering[model.renumbering]
    edits = model.edits.after_renaming([old], _as_label(model, new), model.references)
    return Change(model, replace(model, references=references, renumbering=renumbering, edits=edits))


def merge(model: Model, families: Sequence[Any], into: Any, progress: Progress = silent) -> Change:
    old, new = [known_label(model, name) for name in families], _new_label(model, into)
    merged = _relabelled(model.references, old, new)
    if np.array_equal(merged.labels, model.references.labels):
        return Change(model, model)
    edited = replace(model, edits=model.edits.after_renaming(old, new, model.references))
    return Change(model, edited.with_references(merged, progress))


def known_label(model: Model, family: Any) -> Any:
    label = _spelled_as_in(model, family)
    if label not in model.families:
        raise ModelError(f"the model has no family {family}: `kinsift info` lists them")
    return label


def _new_label(model: Model, family: Any) -> Any:
    label = _spelled_as_in(model, family)
    if model.unknown_label is None:
        reserved = is_unlabelled(label) if isinstance(label, str) else label == -1
    else:
        reserved = label in (model.unknown_label, "")
    if reserved:
        raise ModelError(f"{family!r} means unknown or unlabelled, so it cannot name a family")
    return label


def _spelled_as_in(model: Model, family: Any) -> Any:
    label, families = _as_label(model, family), model.families.tolist()
    if label in families or not isinstance(label, str):
        return label
    return next((name for name in families if family_key(name) == family_key(label)), label)


def _as_label(model: Model, family: Any) -> Any:
    if model.families.dtype.kind == "U":
        return str(family).strip()
    try:
        return int(family)
    except ValueError:
        raise ModelError(f"this model's families are numbers, and {family!r} is not one") from None


def _relabelled(references: References, old: list[Any], new: Any) -> References:
    return replace(references, labels=np.array([new if name in old else name for name in references.labels.tolist()]))


def _resemblances(model: Model, added: References) -> list[str]:
    judgement, notes = model.judge_vectors(added.x), []
    for family in np.unique(added.labels).tolist():
        members = added.labels == family
        names = Counter(model.families[judgement.nearest[members & ~judgement.rejected]].tolist())
        notes += [
            f"{count} of the {members.sum()} new samples were named {name} until now: {family} may be its alias."
            for name, count in names.most_common(3)
            if name != family
        ]
    return notes


def _initialised(model: Model, initialisation: str) -> Model:
    if not isinstance(model.recognizer, InitialisesClasses):
        raise ModelError("the initialisation is odn or plain, and applies to models trained with --method odn")
    return replace(model, recognizer=cast(Recognizer, model.recognizer.with_initialisation(initialisation)))
