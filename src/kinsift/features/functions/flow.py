"""Which block can follow which, whatever order the compiler laid them out in."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct
from kinsift.features.functions.outline import Found, Outline
from kinsift.features.hashing import combine, hash_texts, mix
from kinsift.programs.description import Operation

_BLANK_BLOCKS_PASSED = 2
_SMALL = 16
_CHARACTER = 128


def flow_steps(outline: Outline) -> Found:
    """A token for each step of control between two blocks, each known by its numbers and its callees' kinds."""
    labels = _number_labels(outline, _CHARACTER) + _labels(outline, outline.calls.instructions, outline.callee_kinds)
    sources, targets = _steps(outline, labels != 0)
    return combine(labels[sources], labels[targets]), outline.blocks.functions[sources]


def import_steps(outline: Outline) -> Found:
    """The same for steps to or from a call of an import, which is known by its name. Other calls count for nothing."""
    calls = outline.calls.where(outline.calls.values < 0)
    imports = _labels(outline, calls.instructions, hash_texts(outline.program.imports)[-1 - calls.values])
    labels = imports + _number_labels(outline, _SMALL) if len(calls.values) else imports
    steps = _steps(outline, labels != 0)
    sources, targets = steps[:, imports[steps].any(axis=0)]
    return combine(labels[sources], labels[targets]), outline.blocks.functions[sources]


def _number_labels(outline: Outline, largest_passed: int) -> NDArray[np.uint64]:
    """A larger number that is only passed or stored may be a line of the source, which the next release moves."""
    instructions, values, _ = outline.numbers
    operations = outline.description.operations[instructions]
    is_passed = (operations == Operation.CONSTANT) | (operations == Operation.STORE) | (operations == Operation.STACK)
    is_line = is_passed & (values > largest_passed) & (values < 1 << 17) & (values & values - 1 != 0)
    return _labels(outline, instructions[~is_line], mix(values[~is_line]))


def _labels(outline: Outline, instructions: NDArray[np.int64], hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """For each block, a hash of the set of its instructions' hashes, or 0."""
    blocks = outline.blocks.starts.searchsorted(instructions, "right") - 1
    members = distinct(blocks << 32 | (hashes >> np.uint64(32)).astype(np.int64))
    labels = np.zeros(len(outline.blocks.starts), np.uint64)
    np.add.at(labels, members >> 32, mix(members & 0xFFFFFFFF))
    return labels


def _steps(outline: Outline, is_labelled: NDArray[np.bool_]) -> NDArray[np.int64]:
    """(source, target) blocks as two rows. Blank ones are passed through: their number depends on the processor."""
    _, _, following, branches = outline.blocks
    jumping = np.full(len(following), -1)
    np.maximum.at(jumping, *branches)
    labelled = np.flatnonzero(is_labelled)
    branches = branches[:, is_labelled[branches[0]]]
    origins, places = np.append(labelled, branches[0]), np.append(following[labelled], branches[1])
    steps = []
    for _ in range(_BLANK_BLOCKS_PASSED + 1):
        leads_on = np.flatnonzero(places >= 0)
        origins, places = origins[leads_on], places[leads_on]
        arrived, passing = np.flatnonzero(is_labelled[places]), np.flatnonzero(~is_labelled[places])
        steps.append((origins[arrived], places[arrived]))
        origins, places = np.tile(origins[passing], 2), np.append(following[places[passing]], jumping[places[passing]])
    return np.hstack(steps)
