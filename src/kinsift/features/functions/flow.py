"""Which block can follow which, whatever order the compiler laid them out in."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct
from kinsift.features.functions.outline import Found, Outline
from kinsift.features.hashing import combine, mix
from kinsift.programs.description import Operation

_BLANK_BLOCKS_PASSED = 2
_NOWHERE = -1


def flow_steps(outline: Outline) -> Found:
    """A token for each step of control between two blocks, each known by the set of its numbers and callees' kinds.

    Blocks that hold neither are passed through, since their number depends on the processor.
    """
    if not len(outline.functions):
        return np.empty(0, np.uint64), outline.functions
    starts, functions, following, branches = _blocks(outline)
    labels = _labels(outline, starts)
    jumping = np.full(len(starts), _NOWHERE)
    jumping[branches[0]] = branches[1]

    labelled = np.flatnonzero(labels)
    branches = branches[:, labels[branches[0]] != 0]
    origins, places = np.append(labelled, branches[0]), np.append(following[labelled], branches[1])
    steps = []
    for _ in range(_BLANK_BLOCKS_PASSED + 1):
        leads_on = places != _NOWHERE
        origins, places = origins[leads_on], places[leads_on]
        blank = labels[places] == 0
        steps.append((origins[~blank], places[~blank]))
        origins, places = np.tile(origins[blank], 2), np.append(following[places[blank]], jumping[places[blank]])
    sources, targets = map(np.concatenate, zip(*steps, strict=True))
    return combine(labels[sources], labels[targets]), functions[sources]


def _blocks(outline: Outline) -> tuple[NDArray[np.int64], ...]:
    """Each block's first instruction, function and the block that it falls into; then (source, target) blocks."""
    operations, bounds = outline.description.operations, outline.program.bounds
    branches = outline.facts(outline.description.branches)
    starts = outline.description.block_starts(bounds)
    ends = np.append(starts[1:], len(operations))
    functions = np.arange(outline.count).repeat(np.diff(starts.searchsorted(bounds)))
    kept = outline.wanted[functions]
    starts, ends, functions = starts[kept], ends[kept], functions[kept]
    falls = (operations[ends - 1] < Operation.JUMP) & (ends < bounds[functions + 1])
    following = np.where(falls, np.arange(len(starts)) + 1, _NOWHERE)
    edges = starts.searchsorted(np.stack([branches.instructions, branches.values]), "right") - 1
    return starts, functions, following, edges


def _labels(outline: Outline, starts: NDArray[np.int64]) -> NDArray[np.uint64]:
    """For each block, a hash of the set of what it holds, or 0."""
    instructions = np.append(outline.numbers.instructions, outline.calls.instructions)
    hashes = np.append(mix(outline.numbers.values), outline.callee_kinds)
    blocks = starts.searchsorted(instructions, "right") - 1
    members = distinct(blocks << 32 | (hashes >> np.uint64(32)).astype(np.int64))
    labels = np.zeros(len(starts), np.uint64)
    np.add.at(labels, members >> 32, mix(members & 0xFFFFFFFF))
    return labels
