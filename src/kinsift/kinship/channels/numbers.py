"""The numbers that a function holds."""

from __future__ import annotations

import numpy as np

from kinsift.features.hashing import combine
from kinsift.kinship.channels.channel import Channel, ChannelWeight, Found
from kinsift.kinship.channels.parts import ProgramParts


def _number_runs(parts: ProgramParts, wanted: np.ndarray, length: int) -> Found:
    """Each `length` neighbours among a function's sorted numbers, which no reordering of its code changes."""
    numbers, functions = parts.outline(wanted).number_sets
    firsts = np.flatnonzero(functions[: 1 - length] == functions[length - 1 :])
    return combine(*(numbers[firsts + place] for place in range(length))), functions[firsts]


NUMBER_RUNS = Channel(
    name="number runs",
    number=9,
    view="code",
    source="function",
    find=_number_runs,
    settings={"length": 3},
    weight=ChannelWeight(strength=0.75, floor=15.0),
    locates=True,
    is_selective=True,
)
