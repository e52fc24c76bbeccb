"""A program as a set of tokens: pieces of its code, its imports and its strings."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinsift._util.arrays import distinct, distinct_pairs
from kinsift.errors import InputError, SettingError
from kinsift.features.featurizer import Featurizer
from kinsift.features.hashing import combine, hash_texts, mix
from kinsift.programs.program import Program

VIEWS = ("code", "imports", "strings")

# A token is a column number: its channel, then a hash.
HASH_BITS = 58
COLUMNS = 1 << 62

# Shorter functions are alike in all programs.
MIN_FUNCTION_INSTRUCTIONS = 8
# Instruction pairs outnumber all other tokens. The same one in four is kept of every program, with no loss measured.
PAIR_SAMPLING = 4
# Linkers put a program's own objects before its libraries, which is the only sign of a runtime that just one family
# holds. So emphasis falls by this power of e from a program's start to its end.
FADING = 5
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]{4,}")

# Hashes, and for each the function, import or string that it came from.
Found = tuple[np.ndarray, np.ndarray]


class _Tokenizer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.sizes = np.diff(program.bounds)

    @cached_property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    @cached_property
    def import_hashes(self) -> np.ndarray:
        return hash_texts(self.program.imports)

    def functions(self) -> Found:
        program, filled = self.program, np.flatnonzero(self.sizes)
        steps = combine(program.shapes, np.arange(len(self.owners)) - program.bounds[self.owners])
        hashes = np.add.reduceat(steps, program.bounds[filled]) if len(filled) else steps
        long = self.sizes[filled] >= MIN_FUNCTION_INSTRUCTIONS
        return hashes[long], filled[long]

    def instruction_pairs(self) -> Found:
        hashes, functions = _pairs(self.program.shapes, self.owners)
        sampled = np.flatnonzero(hashes & np.uint64(PAIR_SAMPLING - 1) == 0)
        return hashes[sampled], functions[sampled]

    def call_edges(self) -> Found:
        """A function is known by the imports that it calls, which outlasts a change of compiler."""
        functions, imports = distinct_pairs(*self.program.import_calls.T).T
        roles = np.zeros(len(self.sizes), np.uint64)
        np.add.at(roles, functions, self.import_hashes[imports])
        callers, callees = self.program.calls[roles[self.program.calls].all(axis=1)].T
        return combine(roles[callers], roles[callees]), callers

    def import_call_pairs(self) -> Found:
        sites = self.program.import_calls[np.argsort(self.program.import_calls[:, 0], kind="stable")]
        return _pairs(self.import_hashes[sites[:, 1]], sites[:, 0])

    def constants(self) -> Found:
        return mix(self.program.constants[:, 1]), self.program.constants[:, 0]

    def imports(self) -> Found:
        return self.import_hashes, np.arange(len(self.import_hashes))

    def strings(self) -> Found:
        return hash_texts(self.program.strings), np.arange(len(self.program.strings))

    def words(self) -> Found:
        words = list(map(_WORD.findall, self.program.strings))
        sources = np.repeat(np.arange(len(words)), np.array(list(map(len, words)), np.int64))
        return hash_texts([word for found in words for word in found]), sources


def _pairs(hashes: np.ndarray, owners: np.ndarray) -> Found:
    within = owners[:-1] == owners[1:]
    return combine(hashes[:-1], hashes[1:])[within], owners[:-1][within]


class Channel(NamedTuple):
    name: str
    view: str
    find: Callable[[_Tokenizer], Found]
    locates: bool = False  # whether such a token can tell one function from another
    fades: bool = False  # whether it counts for less the later it comes in the file


# Saved models hold these positions: add at the end only.
CHANNELS = (
    Channel("functions", "code", _Tokenizer.functions, locates=True),
    Channel("instruction pairs", "code", _Tokenizer.instruction_pairs),
    Channel("call edges", "code", _Tokenizer.call_edges, locates=True),
    Channel("import call pairs", "code", _Tokenizer.import_call_pairs, locates=True, fades=True),
    Channel("constants", "code", _Tokenizer.constants, locates=True),
    Channel("imports", "imports", _Tokenizer.imports),
    Channel("strings", "strings", _Tokenizer.strings, fades=True),
    Channel("words", "strings", _Tokenizer.words, fades=True),
)


_LOCATES = np.array([channel.locates for channel in CHANNELS])


class Condensed(NamedTuple):
    """All that training needs of a program, in a small part of its memory."""

    tokens: np.ndarray
    emphases: np.ndarray
    landmarks: np.ndarray
    addresses: np.ndarray
    opaque: str | None


@dataclass
class ProgramTokens(Featurizer):
    """One sparse row per program, with an emphasis from 1 to 255 in the column of each token that it holds."""

    views: tuple[str, ...] = VIEWS

    def __post_init__(self) -> None:
        asked = self.views.split(",") if isinstance(self.views, str) else self.views
        if not asked or not set(asked) <= set(VIEWS):
            raise SettingError(f"views must be among {', '.join(VIEWS)}, not {','.join(asked)!r}")
        self.views = tuple(view for view in VIEWS if view in asked)

    @property
    def chosen_views(self) -> tuple[str, ...]:
        return self.views

    def transform(self, samples: Sequence[Program | Condensed]) -> sparse.csr_array:
        rows = [
            each[:2] if isinstance(each, Condensed) else _distinct(each, *self.occurrences(each)) for each in samples
        ]
        return _rows([tokens for tokens, _ in rows], [emphases for _, emphases in rows])

    def landmarks(self, samples: Sequence[Program | Condensed]) -> sparse.csr_array:
        """Per program, the address of each token that points to one function: all that a model keeps of its layout."""
        condensed = list(map(self.condense, samples))
        return _rows([each.landmarks for each in condensed], [each.addresses for each in condensed])

    def condense(self, sample: Program | Condensed) -> Condensed:
        if isinstance(sample, Condensed):
            return sample
        tokens, sources = self.occurrences(sample)
        locating = _LOCATES[tokens >> HASH_BITS]
        functions = sources[locating]
        marks, first, inverse = np.unique(tokens[locating], return_index=True, return_inverse=True)
        elsewhere = np.bincount(inverse, functions != functions[first][inverse], len(marks)) > 0
        # Of several identical functions, any one will do.
        kept = ~elsewhere | (marks >> HASH_BITS == 0)
        addresses = sample.addresses[functions[first[kept]]]
        return Condensed(*_distinct(sample, tokens, sources), marks[kept], addresses, sample.opaque)

    def occurrences(self, program: Program) -> Found:
        """Every token with its repeats, and the function, import or string behind each, as its channel's view says."""
        tokenizer = _Tokenizer(program)
        tokens, sources = [], []
        for number, channel in enumerate(CHANNELS):
            if channel.view in self.views:
                hashes, origins = channel.find(tokenizer)
                tokens.append(_as_tokens(hashes, number))
                sources.append(origins.astype(np.int32))
        return np.concatenate(tokens), np.concatenate(sources)


def channel_tokens(program: Program, name: str) -> np.ndarray:
    """One channel's tokens, in the order of the strings, imports or constants that they stand for."""
    number = [channel.name for channel in CHANNELS].index(name)
    return _as_tokens(CHANNELS[number].find(_Tokenizer(program))[0], number)


def _as_tokens(hashes: np.ndarray, channel: int) -> np.ndarray:
    return (hashes >> np.uint64(64 - HASH_BITS)).astype(np.int64) | channel << HASH_BITS


def _distinct(program: Program, tokens: np.ndarray, sources: np.ndarray) -> Found:
    """Each token once, in order, with its emphasis where it first occurs."""
    parts, places = [], []
    # The tokens come channel by channel, which is order enough to find the cuts.
    cuts = tokens.searchsorted(np.arange(len(CHANNELS) + 1) << HASH_BITS)
    for channel, (start, end) in zip(CHANNELS, pairwise(cuts), strict=True):
        if channel.fades and end > start:
            part, first = np.unique(tokens[start:end], return_index=True)
            found, in_code = sources[start + first], channel.view == "code"
            places.append(program.bounds[found] / program.bounds[-1] if in_code else found / len(program.strings))
        else:
            part = distinct(tokens[start:end])
            places.append(np.zeros(len(part)))
        parts.append(part)
    return np.concatenate(parts), (255 * np.exp(-FADING * np.concatenate(places))).round().astype(np.uint8)


def _rows(columns: list[np.ndarray], values: list[np.ndarray]) -> sparse.csr_array:
    if not columns:
        raise InputError("there are no programs")
    bounds = np.cumsum([0, *map(len, columns)])
    return sparse.csr_array((np.concatenate(values), np.concatenate(columns), bounds), shape=(len(columns), COLUMNS))
