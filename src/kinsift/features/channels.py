"""The kinds of token that a program is cut into. A token is a column number: its channel, then a hash."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from kinsift._util.arrays import distinct_pairs, places_in_runs, spread
from kinsift.features.functions.encoder import function_codes
from kinsift.features.functions.flow import flow_steps, import_steps
from kinsift.features.functions.numbers import number_runs
from kinsift.features.functions.outline import Found, Outline
from kinsift.features.functions.prints import function_prints
from kinsift.features.hashing import combine, hash_texts, mix
from kinsift.openset.token_sets import CHANNEL_SHIFT
from kinsift.programs.program import Program

_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]{4,}")
_OUTLINE_SLACK = 1.2


class Tokenizer:
    """Finds each channel's tokens in one program, once.

    Functions of fewer than `shortest_function` instructions are alike in all programs. Instruction pairs outnumber
    all other tokens, so the same one in `pair_sampling` is kept of every program.
    """

    def __init__(self, program: Program, shortest_function: int = 8, pair_sampling: int = 4) -> None:
        self.program, self.shortest_function, self.pair_sampling = program, shortest_function, pair_sampling
        self.sizes = np.diff(program.bounds)
        self._found: dict[str, Found] = {}
        self._outline: Outline | None = None
        self._outlined: dict[str, Found] = {}

    def tokens(self, name: str, wanted: np.ndarray | None = None) -> Found:
        """A channel's tokens with their repeats, and the function, import or string behind each.

        `wanted` is a mask of the sources whose tokens are needed. A costly channel may leave out the others'.
        """
        channel = CHANNELS[name]
        if channel.takes_sources and wanted is not None:
            hashes, sources = channel.find(self, np.flatnonzero(wanted))
            return as_tokens(hashes, channel.number), sources.astype(np.int32)
        if channel.is_neutral:
            self._outline_at_least(np.ones(len(self.sizes), bool) if wanted is None else wanted)
        found = self._outlined if channel.is_neutral else self._found
        if name not in found:
            hashes, sources = channel.find(self._outline if channel.is_neutral else self)
            found[name] = as_tokens(hashes, channel.number), sources.astype(np.int32)
        return found[name]

    def _outline_at_least(self, wanted: np.ndarray) -> None:
        """The last outline serves again if it holds these functions, and not much besides."""
        if self._outline is not None:
            held = self._outline.wanted
            if held[wanted].all() and self.sizes[held].sum() <= _OUTLINE_SLACK * self.sizes[wanted].sum():
                return
        self._outline, self._outlined = Outline(self.program, wanted), {}

    @cached_property
    def function_hashes(self) -> np.ndarray:
        program, filled = self.program, np.flatnonzero(self.sizes)
        places = places_in_runs(self.sizes)
        hashes = np.zeros(len(self.sizes), np.uint64)
        if len(filled):
            hashes[filled] = np.add.reduceat(combine(program.shapes, places), program.bounds[filled])
        return hashes

    @cached_property
    def call_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The callers and callees of the distinct calls."""
        callers, callees = distinct_pairs(*self.program.calls.T).T
        return callers, callees

    @cached_property
    def _import_hashes(self) -> np.ndarray:
        return hash_texts(self.program.imports)

    def _functions(self) -> Found:
        long = np.flatnonzero(self.sizes >= self.shortest_function)
        return self.function_hashes[long], long

    def _instruction_pairs(self, functions: np.ndarray | None = None) -> Found:
        functions = np.arange(len(self.sizes)) if functions is None else functions
        shapes = self.program.shapes[spread(self.program.bounds[functions], self.sizes[functions])]
        hashes, functions = _pairs(shapes, functions.repeat(self.sizes[functions]))
        sampled = np.flatnonzero(hashes & np.uint64(self.pair_sampling - 1) == 0)
        return hashes[sampled], functions[sampled]

    def _call_edges(self) -> Found:
        """A function is known by the imports that it calls, which outlasts a change of compiler."""
        functions, imports = distinct_pairs(*self.program.import_calls.T).T
        roles = np.zeros(len(self.sizes), np.uint64)
        np.add.at(roles, functions, self._import_hashes[imports])
        callers, callees = self.program.calls[roles[self.program.calls].all(axis=1)].T
        return combine(roles[callers], roles[callees]), callers

    def _import_call_pairs(self) -> Found:
        sites = self.program.import_calls[np.argsort(self.program.import_calls[:, 0], kind="stable")]
        return _pairs(self._import_hashes[sites[:, 1]], sites[:, 0])

    def _constants(self) -> Found:
        return mix(self.program.constants[:, 1]), self.program.constants[:, 0]

    def _imports(self) -> Found:
        return self._import_hashes, np.arange(len(self._import_hashes))

    def _strings(self) -> Found:
        return hash_texts(self.program.strings), np.arange(len(self.program.strings))

    def _words(self, strings: np.ndarray | None = None) -> Found:
        texts = self.program.strings
        strings = np.arange(len(texts)) if strings is None else strings
        words = [_WORD.findall(texts[string]) for string in strings.tolist()]
        sources = np.repeat(strings, np.array(list(map(len, words)), np.int64))
        return hash_texts([word for found in words for word in found]), sources

    def _names(self) -> Found:
        named = [function for function, name in enumerate(self.program.names) if name]
        return hash_texts([self.program.names[function] for function in named]), np.array(named, np.int64)


def _pairs(hashes: np.ndarray, owners: np.ndarray) -> Found:
    within = owners[:-1] == owners[1:]
    return combine(hashes[:-1], hashes[1:])[within], owners[:-1][within]


def as_tokens(hashes: np.ndarray, channel: int) -> np.ndarray:
    return (hashes >> np.uint64(64 - CHANNEL_SHIFT)).astype(np.int64) | channel << CHANNEL_SHIFT


class Channel(NamedTuple):
    number: int  # saved models hold it
    view: str
    source: Literal["function", "import", "string"]
    find: Callable[..., Found]  # from the tokenizer, or from the outline if the channel is neutral
    locates: bool = False  # whether such a token can tell one function from another
    is_neutral: bool = False  # whether it is the same on every processor
    takes_sources: bool = False  # whether `find` can be told which functions or strings to look at


CHANNELS = {
    "functions": Channel(0, "code", "function", Tokenizer._functions, locates=True),
    "instruction pairs": Channel(1, "code", "function", Tokenizer._instruction_pairs, takes_sources=True),
    "call edges": Channel(2, "code", "function", Tokenizer._call_edges, locates=True),
    "import call pairs": Channel(3, "code", "function", Tokenizer._import_call_pairs, locates=True),
    "constants": Channel(4, "code", "function", Tokenizer._constants, locates=True),
    "imports": Channel(5, "imports", "import", Tokenizer._imports),
    "strings": Channel(6, "strings", "string", Tokenizer._strings),
    "words": Channel(7, "strings", "string", Tokenizer._words, takes_sources=True),
    # A name is text, and whoever hides strings strips names too.
    "names": Channel(8, "strings", "function", Tokenizer._names, locates=True),
    "number runs": Channel(9, "code", "function", number_runs, locates=True, is_neutral=True),
    "flow steps": Channel(10, "code", "function", flow_steps, is_neutral=True),
    "function prints": Channel(11, "code", "function", function_prints, locates=True, is_neutral=True),
    "import steps": Channel(12, "code", "function", import_steps, is_neutral=True),
    "function codes": Channel(13, "code", "function", function_codes, locates=True, is_neutral=True),
}


def every_token(program: Program) -> np.ndarray:
    """The distinct tokens of all channels, common ones too."""
    tokenizer = Tokenizer(program)
    return np.unique(np.concatenate([tokenizer.tokens(name)[0] for name in CHANNELS]))
