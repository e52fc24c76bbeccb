"""Hashes of whole functions that other processors and compiler versions often share."""

from __future__ import annotations

import numpy as np

from kinsift._util.arrays import distinct_pairs
from kinsift.features.hashing import combine, mix
from kinsift.kinship.channels.channel import Channel, ChannelWeight, Found
from kinsift.kinship.channels.parts import ProgramParts


def _function_prints(parts: ProgramParts, wanted: np.ndarray, fewest_facts: int) -> Found:
    """A loose one of a function's numbers and how many it calls; a strict one with their kinds and its branches."""
    outline = parts.outline(wanted)
    numbers, number_counts = _set_hashes(*outline.number_sets, outline.count)
    callers, kinds = distinct_pairs(outline.calls.functions, outline.callee_kinds.astype(np.int32)).T
    callees, kind_counts = _set_hashes(kinds, callers, outline.count)
    called = distinct_pairs(outline.calls.functions, outline.calls.values.astype(np.int32))
    loose = combine(numbers, np.bincount(called[:, 0], minlength=outline.count))
    strict = combine(loose, callees, outline.branch_counts)
    with_loose = np.flatnonzero(number_counts >= fewest_facts)
    with_strict = np.flatnonzero(number_counts + kind_counts >= fewest_facts)
    return np.append(loose[with_loose], strict[with_strict]), np.append(with_loose, with_strict)


def _set_hashes(values: np.ndarray, functions: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    hashes = np.zeros(count, np.uint64)
    np.add.at(hashes, functions, mix(values))
    return hashes, np.bincount(functions, minlength=count)


FUNCTION_PRINTS = Channel(
    name="function prints",
    number=11,
    view="code",
    source="function",
    find=_function_prints,
    settings={"fewest_facts": 3},
    weight=ChannelWeight(strength=0.6, floor=12.0),
    locates=True,
    is_selective=True,
)
