"""Making a family of a cluster, from what the collection remembers of its members."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from kinsift._util.progress import Progress, silent
from kinsift.analysis.collection import clusters
from kinsift.analysis.collection.collection import Collection, unsuited_note
from kinsift.analysis.collection.database import LIST, listed
from kinsift.analysis.collection.vectors import decode_rows
from kinsift.errors import InputError
from kinsift.model.enroll import Change, enroll_references
from kinsift.model.references import References, stack_rows


def enroll_cluster(
    collection: Collection, id: str, family: Any, *, move: bool = False, progress: Progress = silent
) -> Change:
    """Enrol all of a cluster's members. Their files are not needed."""
    model, database = collection.model, collection.database
    numbers = clusters.members(database, clusters.current_id(database, id))
    samples, x = collection.with_vectors(numbers)
    if not samples:
        raise InputError(unsuited_note(len(numbers)))
    landmarks = None
    if model.references.landmarks is not None:
        landmarks = _landmarks(collection, [each.number for each in samples], model.references.landmarks)
    offered = References.of(x, np.zeros(len(samples), int), [each.origin for each in samples], landmarks)
    change = enroll_references(model, offered, family, move=move, progress=progress)
    left_out = len(numbers) - len(samples)
    return replace(change, notes=[unsuited_note(left_out), *change.notes]) if left_out else change


def _landmarks(collection: Collection, numbers: list[int], like: sparse.csr_array) -> sparse.csr_array:
    """A sample that was known when it came has none, so explanations will not point into it."""
    sql = f"SELECT sample, landmark_layout, landmarks FROM features WHERE sample IN {LIST} AND landmarks IS NOT NULL"
    held = {
        number: decode_rows([(layout, marks)])
        for number, layout, marks in collection.database.query(sql, listed(numbers))
    }
    none = sparse.csr_array((1, like.shape[1]), dtype=like.dtype)
    return sparse.csr_array(stack_rows([held.get(number, none) for number in numbers]))
