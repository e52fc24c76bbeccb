"""What the encoder sees of a function. The shipped weights depend on every line here: retrain after a change."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kinsift._util.arrays import distinct, distinct_pairs
from kinsift.features.hashing import mix
from kinsift.kinship.functions.outline import Outline, magnitude
from kinsift.programs.description import OPERATIONS, Operation

BUCKET_BITS = 13
PROCESSORS = ("x86", "x86-64", "arm", "arm64", "mips", "powerpc64")  # those that it was trained on
_NUMBER, _ROLE, _FIELD, _CALLEE = (kind << 48 for kind in range(1, 5))


class Inputs(NamedTuple):
    """A row for each function. All are small whole numbers."""

    counts: NDArray[np.float32]
    callee_counts: NDArray[np.float32]  # the mean over the functions that it calls: one round of message passing
    bag: sparse.csr_array  # 1 in the hash bucket of each number, field and kind of callee


def inputs_of(outline: Outline, functions: NDArray[np.int64]) -> Inputs:
    """`functions` are wanted ones, ascending."""
    sites, called = outline.all_calls.T
    edges = distinct_pairs(outline.program.bounds.searchsorted(sites, "right") - 1, called)
    counts = _counts(outline, edges)
    callers, callees = edges[edges[:, 1] >= 0].T
    graph = sparse.csr_array((np.ones(len(callers), np.float32), (callers, callees)), (outline.count,) * 2)[functions]
    messages = np.rint(graph @ counts / np.maximum(np.diff(graph.indptr), 1, dtype=np.float32)[:, None])
    processor = np.array([32 * (outline.program.architecture == name) for name in PROCESSORS], np.float32)
    own = np.hstack([counts[functions], np.tile(processor, (len(functions), 1))])
    return Inputs(own, messages, _bag(outline)[functions])


def _counts(outline: Outline, edges: NDArray[np.int64]) -> NDArray[np.float32]:
    """For every function, about 8 log2(1 + n) of its operations of each kind, and of the parts of its structure."""
    description, bounds, count = outline.description, outline.program.bounds, outline.count
    cells = np.arange(0, count * OPERATIONS, OPERATIONS).repeat(outline.sizes) + description.operations
    operations = np.bincount(cells, minlength=count * OPERATIONS).reshape(count, OPERATIONS)
    sources, targets = description.branches.T
    places = [sources, sources[targets <= sources], distinct(targets), outline.all_calls[:, 0]]
    tables = description.constants, description.fields, description.tables, description.taken
    places += [table[:, 0] for table in tables]
    structure = [np.diff(each.searchsorted(bounds)) for each in places]
    structure += [np.bincount(edges[:, 0], minlength=count), np.bincount(edges[edges[:, 1] < 0, 0], minlength=count)]
    return _LOGARITHMS.take(np.column_stack([operations, *structure]), mode="clip")


def _logarithms(size: int = 4096) -> NDArray[np.float32]:
    """8 log2(1 + n), straight between powers of two, so that no library's rounding enters."""
    counts = np.arange(size)
    powers = magnitude(counts)
    return (8 * powers + (8 * (counts + 1) >> powers) - 8).astype(np.float32)


_LOGARITHMS = _logarithms()


def _bag(outline: Outline) -> sparse.csr_array:
    numbers, number_functions = outline.number_sets
    constants, fields = outline.constants, outline.facts(outline.description.fields)
    roles = outline.description.operations[constants.instructions].astype(np.int64)
    roles[roles == Operation.BRANCH] = Operation.COMPARE
    fields = fields.where(fields.values < outline.settings.farthest_field)
    word = 8 if "64" in outline.program.format + outline.program.architecture else 4
    parts = [
        (numbers + _NUMBER, number_functions),
        ((constants.values & 0xFFFFFFFF) + (roles << 32) + _ROLE, constants.functions),
        (fields.values + (word << 32) + _FIELD, fields.functions),
        ((outline.callee_kinds >> np.uint64(32)).astype(np.int64) + _CALLEE, outline.calls.functions),
    ]
    values, functions = map(np.concatenate, zip(*parts, strict=True))
    cells = distinct(functions << BUCKET_BITS | (mix(values) >> np.uint64(64 - BUCKET_BITS)).astype(np.int64))
    bounds = cells.searchsorted(np.arange(outline.count + 1) << BUCKET_BITS)
    entries = np.ones(len(cells), np.float32), cells & (1 << BUCKET_BITS) - 1, bounds
    return sparse.csr_array(entries, (outline.count, 1 << BUCKET_BITS))
