"""Tables to which an obfuscator has moved a script's strings, as javascript-obfuscator and its imitators do.

A reader function subtracts an offset from its argument and decodes that entry. Before its first use the table is
rotated, by a given count or until a sum over some entries is right. Those entries are the ones that begin with digits,
so the rotation can be found without the sum.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from kinsift.programs.scripts import operations as op
from kinsift.programs.scripts.outline import Function, Outline
from kinsift.programs.scripts.tokens import TEXT
from kinsift.programs.scripts.variables import Span

_ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_HEAD = 40  # the tokens of a reader in which it names its table and its offset
_LONGEST_READER = 5000
_MOST_CHECKS = 32
_SUMMAND = re.compile(r"\d+[A-Za-z]{6}").fullmatch


class Entries:
    def __init__(self, texts: list[str]) -> None:
        self.texts = texts
        self.rotation: int | None = None
        self.checks: list[tuple[StringTable, int, str]] = []  # what is asked for while the rotation is not known

    def settle(self, count: int = 0) -> bool:
        """`count` is the rotation if nothing was asked for."""
        checks = self.checks[:_MOST_CHECKS]
        for rotation in range(len(self.texts)) if checks else [count]:
            if all(_SUMMAND(table.decoded(index + rotation, key)) for table, index, key in checks):
                self.rotation = rotation
                return True
        return False


class StringTable:
    """What a reader function stands for."""

    def __init__(self, entries: Entries, offset: int, tokens: list[str]) -> None:
        self.entries, self._offset = entries, offset
        alphabets = [token[1:65] for token in tokens if token[0] == TEXT and sorted(token[1:65]) == sorted(_ALPHABET)]
        self._digits = str.maketrans(alphabets[0], _ALPHABET) if alphabets else None
        self._is_encrypted = "^" in tokens
        self._decoded: dict[tuple[int, str], str] = {}

    def entry(self, index: object, key: object = "") -> str | None:
        place, secret = int(op.as_number(index)) - self._offset, str(key) if self._is_encrypted else ""
        if not 0 <= place < len(self.entries.texts):
            return None
        if self.entries.rotation is None:
            self.entries.checks.append((self, place, secret))
            return None
        if (place, secret) not in self._decoded:
            self._decoded[place, secret] = self.decoded(place + self.entries.rotation, secret)
        return self._decoded[place, secret]

    def decoded(self, place: int, key: str) -> str:
        text = self.entries.texts[place % len(self.entries.texts)]
        if self._digits is None:
            return text
        try:
            text = op.from_base64(text.translate(self._digits)).encode("latin-1").decode()
        except ValueError:
            return ""
        stream = _rc4_stream(key, max(len(text), 64)) if key else bytes(len(text))
        return "".join([chr(ord(character) ^ byte) for character, byte in zip(text, stream, strict=False)])


@lru_cache(256)
def _rc4_stream(key: str, length: int) -> bytes:
    box, other, stream = list(range(256)), 0, bytearray()
    for place in range(256):
        other = (other + box[place] + ord(key[place % len(key)])) & 255
        box[place], box[other] = box[other], box[place]
    other = 0
    for step in range(1, length + 1):
        place = step & 255
        other = (other + box[place]) & 255
        box[place], box[other] = box[other], box[place]
        stream.append(box[(box[place] + box[other]) & 255])
    return bytes(stream)


class Reader(NamedTuple):
    name: str
    function: Function
    offset: int  # the place of the expression that it subtracts
    table: str
    literal: int  # the place of the table's list
    holder: Span  # the function or declaration that holds the list


def readers_among(functions: list[Function], outline: Outline, within: Span) -> Iterator[Reader]:
    tokens = outline.tokens
    lists: dict[str, tuple[int, Span]] | None = None
    for function in functions:
        if not 1 <= len(function.parameters) <= 2 or function.end - function.start > _LONGEST_READER:
            continue
        head = tokens[function.body : function.body + _HEAD]
        if "-" not in head or not (name := outline.given_name(function)):
            continue
        shifts = [at for at in range(3, len(head)) if head[at - 2 : at + 1] == ["=", head[at - 3], "-"]]
        if shifts:
            lists = _lists(functions, outline, within) if lists is None else lists
            near = tokens[function.body : function.body + 2 * _HEAD]
            if table := next((token for token in near if token in lists), None):
                yield Reader(name, function, function.body + shifts[0] + 1, table, *lists[table])


def _lists(functions: list[Function], outline: Outline, within: Span) -> dict[str, tuple[int, Span]]:
    """The lists of text that are declared first in a function, or first of all."""
    tokens, found = outline.tokens, {}
    for function in functions:
        if function.name and _declares_texts(tokens, function.body):
            found[function.name] = function.body + 3, Span(function.start, function.end)
    for start in range(within.start, min(within.start + _HEAD, within.end)):
        if _declares_texts(tokens, start) and start + 3 in outline.partners:
            found.setdefault(tokens[start + 1], (start + 3, Span(start, outline.partners[start + 3] + 1)))
    return found


def _declares_texts(tokens: list[str], start: int) -> bool:
    return tokens[start + 2 : start + 4] == ["=", "["] and tokens[start + 4][0] == TEXT


def rotator_of(table: str, functions: list[Function], tokens: list[str]) -> tuple[Function, int] | None:
    """The function that is called at once with the table, and the place of its second argument."""
    for function in functions:
        call = function.end + (tokens[function.end] == ")")
        if tokens[call : call + 3] == ["(", table, ","]:
            return function, call + 3
    return None
