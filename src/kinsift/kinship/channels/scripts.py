"""Tokens that only a script has.

The four channels say much the same, so each is weak. With these strengths, 2% of strangers reached the least similarity
among 156 scripts from npm and Debian that no benchmark tests.
"""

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
    """Two words with at most one between them, in either order, so that a swap or an insertion costs little."""
    words, functions = _words(parts)
    first, second = np.append(words[:-1], words[:-2]), np.append(words[1:], words[2:])
    differ = first != second
    return mix(first + second)[differ], np.append(functions[:-1], functions[:-2])[differ]


def _runs(parts: ProgramParts, length: int) -> Found:
    """Atoms in a row, with operators and the places of variables."""
    program = parts.program
    count = len(program.shapes) - length + 1
    if program.format != FORMAT or count <= 0:
        return _NOTHING
    hashes = combine(*(program.shapes[start : start + count] for start in range(length)))
    return hashes, np.repeat(np.arange(len(parts.sizes)), parts.sizes)[:count]


def _variables(parts: ProgramParts) -> Found:
    functions, names = parts.program.variables.T
    return mix(names), functions


PHRASES = Channel(
    name="script phrases",
    number=16,
    view="code",
    source="function",
    find=_phrases,
    weight=ChannelWeight(strength=0.4, floor=20.0),
    locates=True,
)
WORDS = Channel(
    name="script words",
    number=17,
    view="code",
    source="function",
    find=_words,
    weight=ChannelWeight(strength=0.15, floor=20.0, is_generic=True),
)
RUNS = Channel(
    name="script runs",
    number=19,
    view="code",
    source="function",
    find=_runs,
    settings={"length": 4},
    weight=ChannelWeight(strength=0.2, floor=40.0, is_generic=True),
)
VARIABLES = Channel(
    name="script variables",
    number=18,
    view="strings",
    source="function",
    find=_variables,
    weight=ChannelWeight(strength=0.25, floor=12.0),
)
