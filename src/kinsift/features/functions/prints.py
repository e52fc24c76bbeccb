"""Hashes of whole functions that other processors and compiler versions often share."""

from __future__ import annotations

import numpy as np

from kinsift._util.arrays import distinct_pairs
from kinsift.features.functions.outline import Found, Outline
from kinsift.features.hashing import combine, mix

_FEWEST_FACTS = 3


def function_prints(outline: Outline) -> Found:
    """A loose one of a function's numbers and how many it calls; a strict one with their kinds and its branches."""
    numbers, number_counts = _set_hashes(*outline.number_sets, outline.count)
    callers, kinds = distinct_pairs(outline.calls.functions, outline.callee_kinds.astype(np.int32)).T
    callees, kind_counts = _set_hashes(kinds, callers, outline.count)
    called = distinct_pairs(outline.calls.functions, outline.calls.values.astype(np.int32))
    loose = combine(numbers, np.bincount(called[:, 0], minlength=outline.count))
    strict = combine(loose, callees, outline.branch_counts)
    with_loose = np.flatnonzero(number_counts >= _FEWEST_FACTS)
    with_strict = np.flatnonzero(number_counts + kind_counts >= _FEWEST_FACTS)
    return np.append(loose[with_loose], strict[with_strict]), np.append(with_loose, with_strict)


def _set_hashes(values: np.ndarray, functions: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    hashes = np.zeros(count, np.uint64)
    np.add.at(hashes, functions, mix(values))
    return hashes, np.bincount(functions, minlength=count)
