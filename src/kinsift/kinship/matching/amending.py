"""Which rows of a training set a later one still has."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from kinsift._util.arrays import distinct_pairs, find, places_in_runs
from kinsift.openset.numerics.digests import row_digests


def new_rows_of(
    old: sparse.csr_array, old_y: np.ndarray, new: sparse.csr_array, new_y: np.ndarray
) -> np.ndarray | None:
    """For each old row, its place among the new, or -1. None if those that stay have changed their order or classes."""
    old_keys, new_keys = _keys(old), _keys(new)
    order = np.argsort(new_keys)
    new_rows = np.append(order, -1)[find(new_keys[order], old_keys)]
    staying = np.flatnonzero(new_rows >= 0)
    renumbering = distinct_pairs(old_y[staying], new_y[new_rows[staying]].astype(np.int32))
    is_one_to_one = all(len(np.unique(side)) == len(renumbering) for side in renumbering.T)
    return new_rows if is_one_to_one and (np.diff(new_rows[staying]) > 0).all() else None


def _keys(x: sparse.csr_array) -> np.ndarray:
    """A hash of each row. Copies count up from it."""
    digests = row_digests(x)
    order = np.argsort(digests, kind="stable")
    digests[order] += places_in_runs(np.unique(digests, return_counts=True)[1]).astype(digests.dtype)
    return digests
