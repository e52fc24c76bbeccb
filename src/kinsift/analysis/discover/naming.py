"""Making a family of a cluster or of single samples, from what the collection remembers of them."""

from __future__ import annotations

import operator
import os.path
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from kinsift._util.progress import Progress, silent
from kinsift.analysis.collection import clusters
from kinsift.analysis.collection.collection import HASH, Collection, unsuited_note
from kinsift.analysis.collection.database import LIST, listed
from kinsift.analysis.collection.forgetting import one_sample
from kinsift.analysis.collection.vectors import decode_rows
from kinsift.errors import InputError
from kinsift.model.enroll import Change, enroll_references
from kinsift.model.references import References, stack_rows


def enroll_cluster(
    collection: Collection, id: str, family: Any, *, move: bool = False, progress: Progress = silent
) -> Change:
    """Enrol all of a cluster's members. Their files are not needed."""
    numbers = clusters.members(collection.database, clusters.current_id(collection.database, id))
    offered = _as_references(collection, numbers)
    if not len(offered):
        raise InputError(unsuited_note(len(numbers)))
    change = enroll_references(collection.model, offered, family, move=move, progress=progress)
    left_out = len(numbers) - len(offered)
    return replace(change, notes=[unsuited_note(left_out), *change.notes]) if left_out else change


def is_hash(text: object) -> bool:
    """As opposed to a file, which may be named by its hash."""
    return isinstance(text, str) and bool(HASH.fullmatch(text.strip().lower())) and not os.path.lexists(text)


def references_by_hash(collection: Collection, hashes: Sequence[str]) -> References:
    """Of remembered samples, or else of the model's own."""
    return reduce(operator.add, (_reference_by_hash(collection, text) for text in hashes))


def _reference_by_hash(collection: Collection, text: str) -> References:
    known, digits = collection.model.references, text.strip().lower()
    if not collection.find(text):
        rows = {sha256: row for row, sha256 in enumerate(known.sha256) if sha256.startswith(digits)}
        if len(rows) != 1:
            raise InputError(f"{text} is no file, and no one sample of the collection or the model has this hash")
        return replace(known[np.array(list(rows.values()))], labels=np.zeros(1, int))
    number = one_sample(collection, text)
    if len(found := _as_references(collection, [number])):
        return found
    (sample,) = collection.samples([number])
    if sample.featurizer:
        raise InputError(unsuited_note(1))
    advice = ": give the hash of one of its members" if sample.verdict.contains is not None else ""
    raise InputError(f"{text} has the verdict {sample.verdict.verdict}, and so no code to learn from{advice}")


def _as_references(collection: Collection, numbers: list[int]) -> References:
    """Those whose features suit the model."""
    known, (samples, x) = collection.model.references, collection.with_vectors(numbers)
    landmarks = None
    if samples and known.landmarks is not None:
        landmarks = _landmarks(collection, [each.number for each in samples], known.landmarks)
    return References.of(x, np.zeros(len(samples), int), [each.origin for each in samples], landmarks)


def _landmarks(collection: Collection, numbers: list[int], like: sparse.csr_array) -> sparse.csr_array:
    """A sample that was known when it came has none, so explanations will not point into it."""
    sql = f"SELECT sample, landmark_layout, landmarks FROM features WHERE sample IN {LIST} AND landmarks IS NOT NULL"
    held = {
        number: decode_rows([(layout, marks)])
        for number, layout, marks in collection.database.query(sql, listed(numbers))
    }
    none = sparse.csr_array((1, like.shape[1]), dtype=like.dtype)
    return sparse.csr_array(stack_rows([held.get(number, none) for number in numbers]))
