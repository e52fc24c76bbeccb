"""Tokens from the encoder's outputs, which similar functions are likely to share."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from kinsift.features.hashing import combine
from kinsift.kinship.channels.channel import Channel, ChannelWeight, Found
from kinsift.kinship.channels.parts import ProgramParts
from kinsift.kinship.functions.encoder import Encoder, built_in_encoder
from kinsift.kinship.functions.inputs import inputs_of

SHORTEST_ENCODED = 24  # instructions


def _function_codes(
    parts: ProgramParts,
    wanted: np.ndarray,
    shortest_function: int,
    peaks: int,
    chosen: int,
    encoder: Encoder | None = None,
) -> Found:
    """A token for each `chosen` of a function's `peaks` greatest outputs."""
    outline = parts.outline(wanted)
    functions = outline.functions[outline.sizes[outline.functions] >= shortest_function]
    if not len(functions):
        return np.empty(0, np.uint64), functions
    greatest = (encoder or built_in_encoder()).peaks(inputs_of(outline, functions), peaks)
    greatest.sort(axis=1)
    choices = np.array(list(combinations(range(peaks), chosen)))
    return combine(*(greatest[:, places].ravel() for places in choices.T)), functions.repeat(len(choices))


FUNCTION_CODES = Channel(
    name="function codes",
    number=13,
    view="code",
    source="function",
    find=_function_codes,
    settings={"shortest_function": SHORTEST_ENCODED, "peaks": 5, "chosen": 3},
    weight=ChannelWeight(strength=0.2, floor=40.0, is_generic=True),
    locates=True,
    is_selective=True,
    uses_encoder=True,
)
