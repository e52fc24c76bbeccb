"""The text and numbers of one program that may go into a rule, and how good each is."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from kinsift.features.hashing import hash_texts
from kinsift.kinship.channels.text import STRINGS, WORDS
from kinsift.kinship.common.attribution import Attribution
from kinsift.kinship.common.knowledge import NOT_KNOWN, built_in
from kinsift.kinship.holdings import Holdings
from kinsift.kinship.standing import function_standings, ranks_of
from kinsift.kinship.token_sets import as_tokens

TEXT_LENGTHS = range(6, 129)
TELLING_LENGTH = 12  # shorter text turns up in unrelated files, also inside longer text
PHRASE_WORDS = 3
MOST_USERS = 2  # a message that more functions use was mostly inlined from a library's header
_WORD = re.compile(rf"[A-Za-z_][A-Za-z0-9_]{{{WORDS.settings['shortest_word'] - 1},}}")
# Versions, dates, source paths and mangled names follow the build.
_OF_THE_BUILD = re.compile(r"\d[.:]\d|\b(?:19|20)\d\d\b|\.(?:c|cc|cpp|cxx|h|hpp|rs|go|pdb)\b|^\W*(?:_Z|N\d|\?A)")
# The headers of C++'s standard libraries compile these into the authors' functions, where the knowledge misses some.
_OF_STANDARD_HEADERS = re.compile(
    r"\bsto(?:i|u?ll?|f|l?d)\b|\bstd::|::_M_|<[KT][,>]|^\S+ too long$|^invalid \S+ subscript$"
)

Kind = Literal["text", "weak", "code"]  # weak: short text, names and constants


class Pattern(NamedTuple):
    kind: Kind
    source: str  # as YARA takes it
    text: str  # "" for bytes
    rank: tuple[float, ...]  # lower is better


@dataclass
class Appraiser:
    """Says of tokens how well they last across a subject's members, and whether others hold them."""

    holdings: Holdings
    other_holders: Callable[[np.ndarray], np.ndarray]

    def lasting(self, tokens: np.ndarray) -> np.ndarray:
        """In quarters, the share of the members that hold each. The program at hand counts as one more."""
        return np.round(4 * (self.holdings.holding(tokens) + 1) / (self.holdings.telling(tokens) + 1)) / 4

    def are_unique(self, tokens: np.ndarray) -> np.ndarray:
        """A rule runs on files of every type, so every part of the knowledge counts."""
        is_unknown = [part.components_of(tokens) == NOT_KNOWN for part in built_in().parts.values()]
        return np.all(is_unknown, axis=0) & (self.other_holders(tokens) == 0)


class Material:
    """One program's patterns."""

    def __init__(self, attribution: Attribution, appraiser: Appraiser) -> None:
        self.attribution, self.program, self.appraiser = attribution, attribution.program, appraiser

    @cached_property
    def depths(self) -> np.ndarray:
        """For each own function, from 0 at the top of the calls to 1. A library does not call its users."""
        own = self.attribution.own_functions
        return ranks_of(function_standings(self.program, own)) / max(own.sum(), 1)

    def strings(self) -> list[Pattern]:
        _, places = self.attribution.own_tokens("strings")
        users, used = self.program.string_uses.T
        depths = np.ones(len(self.program.strings))
        np.minimum.at(depths, used, self.depths[users])
        depths[np.bincount(used, minlength=len(depths)) > MOST_USERS] = 2
        return string_patterns(
            [self.program.strings[place] for place in places.tolist()], self.appraiser, depths[places]
        )

    def names(self) -> list[Pattern]:
        """Of functions. Scripts, .NET, Java and Go hold them as text."""
        tokens, functions, lasting = self.unique("names")
        names = (self.program.names[function] for function in functions.tolist())
        return [
            Pattern("weak", _quoted(name), name, (-share, 0, token))
            for name, share, token in zip(names, lasting.tolist(), tokens.tolist(), strict=True)
            if TELLING_LENGTH <= len(name) < TEXT_LENGTHS.stop
        ]

    def constants(self) -> list[Pattern]:
        """Short ones, and masks such as 0xffff0000, occur in any file."""
        every_token = self.attribution.tokenizer.tokens("constants")[0].tolist()
        value_of = dict(zip(every_token, self.program.constants[:, 1].tolist(), strict=True))
        tokens, _, lasting = self.unique("constants")
        found = []
        for token, share in zip(tokens.tolist(), lasting.tolist(), strict=True):
            value = (value_of[token] & 0xFFFFFFFF).to_bytes(4, "little")
            if len(set(value) - {0, 255}) >= 3 and not (value.isascii() and value.decode().isprintable()):
                found.append(Pattern("weak", f"{{ {value.hex(' ').upper()} }}", "", (-share, 2, token)))
        return found

    def unique(self, channel: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct own tokens that nobody else holds, the first function of each, and how well each lasts."""
        tokens, sources = self.attribution.own_tokens(channel)
        tokens, first = np.unique(tokens, return_index=True)
        is_unique = self.appraiser.are_unique(tokens)
        return tokens[is_unique], sources[first[is_unique]], self.appraiser.lasting(tokens[is_unique])


def string_patterns(texts: Sequence[str], appraiser: Appraiser, depths: np.ndarray | None = None) -> list[Pattern]:
    """`depths` say how far below the top of the calls each is used."""
    tokens = as_tokens(hash_texts(texts), STRINGS.number)
    is_usable = appraiser.are_unique(tokens) & np.array(list(map(_is_usable, texts)), bool)
    places = np.flatnonzero(is_usable).tolist()
    lasting = appraiser.lasting(tokens[is_usable]).tolist()
    own_words = _own_words([texts[place] for place in places], appraiser)
    found = []
    for place, share in zip(places, lasting, strict=True):
        text, depth = texts[place], 0.0 if depths is None else float(depths[place])
        # A single word is often a protocol's or another tool's, and a phrase of common words anybody's.
        is_phrase = len(text.split()) >= PHRASE_WORDS
        has_own_word = not own_words.isdisjoint(_WORD.findall(text))
        flaws = (not is_phrase) + (not has_own_word) + 2 * bool(_OF_THE_BUILD.search(text))
        kind: Kind = "text" if len(text) >= TELLING_LENGTH and depth <= 1 else "weak"
        found.append(Pattern(kind, _quoted(text), text, (-share, flaws + 2 * depth, int(tokens[place]))))
    return found


def _is_usable(text: str) -> bool:
    return len(text) in TEXT_LENGTHS and not _OF_STANDARD_HEADERS.search(text)


def _own_words(texts: Sequence[str], appraiser: Appraiser) -> set[str]:
    words = list({word for text in texts for word in _WORD.findall(text)})
    is_unique = appraiser.are_unique(as_tokens(hash_texts(words), WORDS.number))
    return {word for word, kept in zip(words, is_unique.tolist(), strict=True) if kept}


def _quoted(text: str) -> str:
    if not text.isascii():  # YARA's `wide` only puts a zero after each byte
        forms = (text.encode(encoding, "surrogatepass").hex(" ").upper() for encoding in ("utf-8", "utf-16-le"))
        return f"{{ ( {' | '.join(forms)} ) }}"
    return f"{text_literal(text)} ascii wide"


def text_literal(text: str) -> str:
    """Its UTF-8 bytes as YARA spells them, in ASCII."""
    short = {"\n": r"\n", "\t": r"\t", '"': r"\"", "\\": r"\\"}
    letters = text.encode(errors="replace").decode("latin-1")
    escaped = re.sub(r'[^ -~]|["\\]', lambda match: short.get(match[0], f"\\x{ord(match[0]):02x}"), letters)
    return f'"{escaped}"'
