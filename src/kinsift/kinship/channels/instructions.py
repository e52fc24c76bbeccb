"""Tokens from the instructions as they stand, which hold for one processor and compiler."""

from __future__ import annotations

import numpy as np

from kinsift._util.arrays import spread
from kinsift.features.hashing import mix
from kinsift.kinship.channels.channel import Channel, ChannelWeight, Found
from kinsift.kinship.channels.parts import ProgramParts, neighbouring_pairs


def _functions(parts: ProgramParts, shortest_function: int) -> Found:
    """Shorter functions are alike in all programs."""
    long = np.flatnonzero(parts.sizes >= shortest_function)
    return parts.function_hashes[long], long


def _instruction_pairs(parts: ProgramParts, wanted: np.ndarray, sampling: int) -> Found:
    """They outnumber all other tokens, so the same one in `sampling` is kept of every program."""
    functions = np.flatnonzero(wanted)
    sizes = parts.sizes[functions]
    shapes = parts.program.shapes[spread(parts.program.bounds[functions], sizes)]
    hashes, functions = neighbouring_pairs(shapes, functions.repeat(sizes))
    sampled = np.flatnonzero(hashes & np.uint64(sampling - 1) == 0)
    return hashes[sampled], functions[sampled]


def _constants(parts: ProgramParts) -> Found:
    functions, values = parts.program.constants.T
    return mix(values), functions


FUNCTIONS = Channel(
    name="functions",
    number=0,
    view="code",
    source="function",
    find=_functions,
    settings={"shortest_function": 8},
    weight=ChannelWeight(strength=0.6, floor=10.0),
    most_tokens=1536,  # more of these, since they also show a runtime that nobody has seen
    locates=True,
)
INSTRUCTION_PAIRS = Channel(
    name="instruction pairs",
    number=1,
    view="code",
    source="function",
    find=_instruction_pairs,
    settings={"sampling": 4},
    weight=ChannelWeight(strength=0.4, floor=60.0, is_generic=True),
    is_selective=True,
)
CONSTANTS = Channel(
    name="constants",
    number=4,
    view="code",
    source="function",
    find=_constants,
    weight=ChannelWeight(strength=0.35, floor=20.0),
    locates=True,
)
