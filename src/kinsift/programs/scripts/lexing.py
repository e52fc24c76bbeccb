"""Cutting a script into neutral tokens, by its language's table."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import integers
from kinsift.programs.program import check_limit
from kinsift.programs.scripts.language import Language, Quote
from kinsift.programs.scripts.limits import MAX_TOKENS
from kinsift.programs.scripts.tokens import PATTERN, TEXT

DEEPEST_INSERT = 6  # code in a literal in code in a literal
_NUMBER = r"0[xX][\da-fA-F_]++\w?|\d[\d_]*+(?:\.\d++)?(?:[eE][+-]?\d++)?\w*+"
_OPERATOR = r"[=!]==?|=>|->|::|\.\.\.?|\+\+|--|&&|\|\||\?\.(?!\d)|[-+*/.&|^:<>]=|[=!]~|[^\s]"
_GROUPS = re.compile(r"\(\?P<(?:body|rest|flags)>")
_NAME_NOISE = re.compile(r"[`{} \t]|(?<=\[)system\.|(?<=\w)\$$|(?<=\$)(?:script|global|local):")
_PLAIN = re.compile(r"\$?\w+|[^\s'\"`]{1,2}|\n").fullmatch


class Lexed(NamedTuple):
    tokens: list[str]
    offsets: NDArray[np.int64]  # where in the text each begins


def scan(pattern: re.Pattern[str], text: str, translate: Callable[[str], Sequence[str]]) -> Lexed:
    """The pattern's first group is what is passed over, and its second a piece that `translate` makes tokens of."""
    stride = pattern.groups + 1
    parts = pattern.split(text, MAX_TOKENS + 1)
    pieces = parts[2::stride]
    check_limit(len(pieces), MAX_TOKENS, "tokens in a script")
    sizes = integers(map(len, pieces))
    ends = np.cumsum(integers(map(len, parts[1::stride])) + sizes)
    translations = {piece: translate(piece) if piece else () for piece in set(pieces)}
    translated = list(map(translations.__getitem__, pieces))
    return Lexed(list(chain.from_iterable(translated)), np.repeat(ends - sizes, integers(map(len, translated))))


def joined(parts: Sequence[Sequence[str]], joiner: str) -> list[str]:
    """The tokens of an expression that concatenates the parts."""
    tokens = [token for part in parts for token in (joiner, *part)][1:]
    return ["(", *tokens, ")"] if len(parts) > 1 else tokens or [TEXT]


class Lexer:
    def __init__(self, language: Language) -> None:
        self.language = language
        blank = r"[^\S\n]++" if language.line_ends_statement else r"\s++"
        literals = "|".join(_GROUPS.sub("(?:", quote.pattern) for quote in language.quotes)
        piece = rf"[(),;{{}}\n]|{literals}|{language.names}|{_NUMBER}|{_OPERATOR}|\Z"
        if language.name == "php":  # what stands before its opening tag is a literal, whatever it begins with
            piece = rf"{literals}|{language.names}|{_NUMBER}|{_OPERATOR}|\Z"
        self._pattern = re.compile(rf"((?:{blank}|{language.comments})*+)({piece})")
        self._quotes = [(re.compile(quote.pattern), quote) for quote in language.quotes]
        self._name = re.compile(language.names).fullmatch

    def __call__(self, text: str, depth: int = 0) -> Lexed:
        return scan(self._pattern, text, lambda piece: self._translated(piece, depth))

    def _translated(self, piece: str, depth: int) -> Sequence[str]:
        if len(piece) < 40 and _PLAIN(piece):
            return (piece.lower() if self.language.ignores_case else piece,)
        if len(piece) < 40 and self._name(piece):
            return (_NAME_NOISE.sub("", piece.lower() if self.language.ignores_case else piece),)
        spaced = "( " + piece  # so that a look behind finds a place for a literal
        for pattern, quote in self._quotes:
            if match := pattern.fullmatch(spaced, 2):
                return self._literal(match, quote, depth)
        return (piece.lower() if self.language.ignores_case else piece,)

    def _literal(self, match: re.Match[str], quote: Quote, depth: int) -> Sequence[str]:
        body, groups = match["body"], match.groupdict()
        if quote.is_regex:
            return (f"{PATTERN}{body}/{groups.get('flags', '')}",)
        rest = self(groups["rest"], depth + 1).tokens if groups.get("rest") and depth < DEEPEST_INSERT else []
        if not quote.inserts or "$" not in body or depth >= DEEPEST_INSERT:
            return (TEXT + quote.unescape(body), *rest)
        parts: list[Sequence[str]] = []
        start = 0
        for insert in re.finditer(quote.inserts, body):
            if insert.lastindex:
                if insert.start() > start or not parts:
                    parts.append([TEXT + quote.unescape(body[start : insert.start()])])
                parts.append(self._inserted(insert[insert.lastindex], depth))
                start = insert.end()
        if start < len(body):
            parts.append([TEXT + quote.unescape(body[start:])])
        return (*joined(parts, self.language.joiner), *rest)

    def _inserted(self, code: str, depth: int) -> Sequence[str]:
        if self._name(code):
            return self._translated(code, depth + 1)
        return ["(", *self(code, depth + 1).tokens, ")"]


lexer_of = cache(Lexer)
