"""Which block can follow which, whatever order the compiler laid them out in."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct
from kinsift.features.hashing import combine, mix
from kinsift.kinship.channels.channel import Channel, ChannelWeight, Found
from kinsift.kinship.channels.parts import ProgramParts
from kinsift.kinship.functions.outline import Outline
from kinsift.programs.description import Operation


def _flow_steps(parts: ProgramParts, wanted: np.ndarray, largest_passed: int, blank_blocks: int) -> Found:
    """A token for each step of control between two blocks, each known by its numbers and its callees' kinds."""
    outline = parts.outline(wanted)
    callees = _labels(outline, outline.calls.instructions, outline.callee_kinds)
    labels = _number_labels(outline, largest_passed) + callees
    sources, targets = _steps(outline, labels != 0, blank_blocks)
    return combine(labels[sources], labels[targets]), outline.blocks.functions[sources]


def _import_steps(parts: ProgramParts, wanted: np.ndarray, largest_passed: int, blank_blocks: int) -> Found:
    """The same for steps to or from a call of an import, which is known by its name. Other calls count for nothing."""
    outline = parts.outline(wanted)
    calls = outline.calls.where(outline.calls.values < 0)
    imports = _labels(outline, calls.instructions, parts.import_hashes[-1 - calls.values])
    labels = imports + _number_labels(outline, largest_passed) if len(calls.values) else imports
    steps = _steps(outline, labels != 0, blank_blocks)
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


def _steps(outline: Outline, is_labelled: NDArray[np.bool_], blank_blocks: int) -> NDArray[np.int64]:
    """(source, target) blocks as two rows. Blank ones are passed through: their number depends on the processor."""
    _, _, following, branches = outline.blocks
    jumping = np.full(len(following), -1)
    np.maximum.at(jumping, *branches)
    labelled = np.flatnonzero(is_labelled)
    branches = branches[:, is_labelled[branches[0]]]
    origins, places = np.append(labelled, branches[0]), np.append(following[labelled], branches[1])
    steps = []
    for _ in range(blank_blocks + 1):
        leads_on = np.flatnonzero(places >= 0)
        origins, places = origins[leads_on], places[leads_on]
        arrived, passing = np.flatnonzero(is_labelled[places]), np.flatnonzero(~is_labelled[places])
        steps.append((origins[arrived], places[arrived]))
        origins, places = np.tile(origins[passing], 2), np.append(following[places[passing]], jumping[places[passing]])
    return np.hstack(steps)


FLOW_STEPS = Channel(
    name="flow steps",
    number=10,
    view="code",
    source="function",
    find=_flow_steps,
    settings={"largest_passed": 128, "blank_blocks": 2},
    weight=ChannelWeight(strength=0.55, floor=60.0, is_generic=True),
    is_selective=True,
)
IMPORT_STEPS = Channel(
    name="import steps",
    number=12,
    view="code",
    source="function",
    find=_import_steps,
    settings={"largest_passed": 16, "blank_blocks": 2},
    weight=ChannelWeight(strength=0.5, floor=20.0, is_generic=True),
    is_selective=True,
)
