"""Tokens from a program's text."""

from __future__ import annotations

import re

import numpy as np

from kinsift.features.hashing import hash_texts
from kinsift.kinship.channels.channel import Channel, ChannelWeight, Found
from kinsift.kinship.channels.parts import ProgramParts


def _strings(parts: ProgramParts) -> Found:
    texts = parts.program.strings
    return hash_texts(texts), np.arange(len(texts))


def _words(parts: ProgramParts, wanted: np.ndarray, shortest_word: int) -> Found:
    pattern = re.compile(rf"[A-Za-z_][A-Za-z0-9_]{{{shortest_word - 1},}}")
    strings = np.flatnonzero(wanted)
    words = [pattern.findall(parts.program.strings[string]) for string in strings.tolist()]
    counts = np.array(list(map(len, words)), np.int64)
    return hash_texts([word for found in words for word in found]), strings.repeat(counts)


def _names(parts: ProgramParts) -> Found:
    names = parts.program.names
    named = [function for function, name in enumerate(names) if name]
    return hash_texts([names[function] for function in named]), np.array(named, np.int64)


STRINGS = Channel(
    name="strings",
    number=6,
    view="strings",
    source="string",
    find=_strings,
    weight=ChannelWeight(strength=0.8, floor=8.0),
    most_tokens=1536,  # the few that are a huge program's own must survive the sampling
)
WORDS = Channel(
    name="words",
    number=7,
    view="strings",
    source="string",
    find=_words,
    settings={"shortest_word": 5},
    weight=ChannelWeight(strength=0.6, floor=8.0, is_generic=True),
    is_selective=True,
)
NAMES = Channel(
    name="names",
    number=8,
    view="strings",  # a name is text, and whoever hides strings strips names too
    source="function",
    find=_names,
    weight=ChannelWeight(strength=0.75, floor=10.0),
    locates=True,
)
