"""Tokens that only a script has."""

from __future__ import annotations

import numpy as np

from kinsift.features.hashing import combine, mix
from kinsift.kinship.channels.channel import Channel, ChannelWeight, Found
from kinsift.kinship.channels.parts import ProgramParts
from kinsift.programs.scripts.kinds import FORMAT, Atom

_NOTHING: Found = np.empty(0, np.uint64), np.empty(0, np.int64)


def _words(parts: ProgramParts) -> Found:
    """Words and numbers in their order. Renaming, minifying and moving literals to a table leave them alone."""
    program = parts.program
    if program.format != FORMAT:
        return _NOTHING
    places = np.flatnonzero(program.opcodes >= Atom.WORD)
    return mix(program.shapes[places]), program.bounds.searchsorted(places, "right") - 1


def _phrases(parts: ProgramParts) -> Found:
    words, functions = _words(parts)
    return combine(words[:-1], words[1:]), functions[:-1]


def _variables(parts: ProgramParts) -> Found:
    functions, names = parts.program.variables.T
    return mix(names), functions


PHRASES = Channel(
    name="script phrases",
    number=16,
    view="code",
    source="function",
    find=_phrases,
    weight=ChannelWeight(strength=0.8, floor=20.0),
    locates=True,
)
WORDS = Channel(
    name="script words",
    number=17,
    view="code",
    source="function",
    find=_words,
    weight=ChannelWeight(strength=0.5, floor=20.0, is_generic=True),
)
VARIABLES = Channel(
    name="script variables",
    number=18,
    view="strings",
    source="function",
    find=_variables,
    weight=ChannelWeight(strength=0.6, floor=12.0),
)
