"""What an encoded constant holds, found by trying the usual encodings. So the code that decodes it need not be read."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from kinsift.filetypes.identify import layout_of
from kinsift.programs.scripts import operations as op
from kinsift.programs.scripts.compression import decompressed
from kinsift.programs.scripts.detection import is_plainly_script, script_language
from kinsift.programs.scripts.limits import Budget
from kinsift.programs.scripts.marshalled import magic_number_of, with_header

SHORTEST_BLOB = 48
LONGEST_KEY = 32
_MOST_STEPS = 6
_HEAD = 1024
_CONTAINERS = re.compile(
    rb"PK\x03\x04|7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|MSCF\0\0\0\0|\xd0\xcf\x11\xe0|%PDF-|\{\\rtf|\xca\xfe\xba\xbe"
    rb"|L\0\0\0\x01\x14\x02\0|ITSF\x03|.[\x0b-\x0f]\r\n\0\0\0\0|.{257}ustar",
    re.DOTALL,
)
_PROMISING = re.compile(rb"MZ[\x90P\0x]|\x7fELF|PK\x03\x04|\x1f\x8b\x08|7z\xbc\xaf|Rar!|MSCF|\xd0\xcf\x11|TV[qp]Q|H4sI")
_FIRST_BYTES = b"M\x7fP\x1f7R\xd0TH"
_EVERYDAY_WORDS = re.compile(rb"(?i)\b(?:the|and|for|not|with|then|else|echo|self|this|return|function)\b")
_HEX = re.compile(rb"(?:0x)?[\da-fA-F\s]+|(?:[\da-fA-F]{2}[-:,])+[\da-fA-F]{0,2}").fullmatch
_BASE32 = re.compile(rb"[A-Z2-7\s]+=*\s*").fullmatch
_BASE64 = re.compile(rb"\s*(?:[\w+/-]{16,}+\s*+)++[\w+/=-]*+\s*").fullmatch
_NUMBERS = re.compile(rb"[^\da-zA-Z]{0,4}(?:(?:0x[\da-fA-F]{1,2}|\d{1,4})[^\da-zA-Z]{1,8}+){12}").match
_NUMBER = re.compile(rb"0x[\da-fA-F]{1,2}|\d{1,4}")
_MARKED_HEX = re.compile(rb"(?:(?:%|\\x|&H)[\da-fA-F]{2},?){12}").match
_ESCAPED = re.compile(rb"(?:[^%\s]{0,40}+%[\da-fA-F]{2}){8}").match
_RUN = re.compile(r"(?<![A-Za-z\d+/])[A-Za-z\d+/]{100,}+=*")
_LINE_START = r"(?P<start>[ \t]*+(?:::|['#;]|//|(?i:@?rem |@?echo ))?[ \t]*+)"
_LINE = r"[A-Za-z\d+/=]{60,}+[^\n]{0,80}+"
_LAST_LINE = r"(?:[A-Za-z\d+/=]{4})++(?![^\s>])"
_BLOCK = re.compile(rf"\n{_LINE_START}{_LINE}(?:\n(?P=start){_LINE})*+(?:\n(?P=start){_LAST_LINE})?")

_CODE_WEIGHTS = np.full(256, -8.0)  # how much each byte speaks for a script
_CODE_WEIGHTS[[9, 10, 13, *range(32, 127)]] = 0
_CODE_WEIGHTS[list(b"bfghkvwy$(),.=\"';\n")] = 1
_CODE_WEIGHTS[list(b" acdeilmnoprstu")] = 2
_BYTES = np.arange(256, dtype=np.uint8)
_ONE_BYTE_TABLES = np.concatenate([_BYTES ^ _BYTES[1:, None], _BYTES + _BYTES[1:, None]])  # every XOR and every shift
_TABLE_WEIGHTS = _CODE_WEIGHTS[_ONE_BYTE_TABLES]


def is_blob(text: str) -> bool:
    """Whether it is data, and not words."""
    if len(text) < SHORTEST_BLOB:
        return False
    head = text[:256].lstrip("=").encode("latin-1", "replace")
    is_spelled = _BASE64(head) or _HEX(head) or _NUMBERS(head) or _MARKED_HEX(head) or _ESCAPED(head)
    return bool(is_spelled) or len(head.translate(None, bytes([9, 10, 13, 27, *range(32, 127)]))) > len(head) // 4


def is_binary_file(data: bytes) -> bool:
    if _CONTAINERS.match(data) or magic_number_of(data):
        return True
    return data[:1] in b"M\x7f\xce\xcfd" and layout_of(data) is not None


def runs_in(text: str) -> list[str]:
    """Base64 or hex within a literal, as in a data URL or a command."""
    return _RUN.findall(text)


def without_runs(text: str) -> str:
    return _RUN.sub(" ", text)


def blocks_in(text: str) -> Iterator[str]:
    """Lines of base64 or hex that stand outside any literal: in comments, after the end, or as a certificate."""
    for block in _BLOCK.finditer("\n" + text):
        yield "".join(re.findall(rf"\n.{{{len(block['start'])}}}([A-Za-z\d+/=]++)", block[0]))


def decodings(data: bytes) -> list[bytes]:
    """The program, archive, document or script that a bare blob holds, if any."""
    found = decoded(data, (), Budget(), tries_keys=True)
    return [] if found is None else [with_header(found)]


def decoded(data: bytes, keys: Sequence[bytes], budget: Budget, tries_keys: bool) -> bytes | None:
    """After one step or more. `keys` are tried for XOR, besides all single bytes."""

    def search(data: bytes, steps: int, may_unscramble: bool) -> bytes | None:
        for result, was_scrambled in _steps_from(data, keys, may_unscramble) if steps else ():
            budget.spend_bytes(len(result))
            if len(result) < SHORTEST_BLOB // 3:
                continue
            is_script = is_plainly_script if was_scrambled else script_language
            if is_binary_file(result) or is_script(result):
                return result
            if found := search(result, steps - 1, may_unscramble and not was_scrambled):
                return found
        return None

    return search(data, _MOST_STEPS, tries_keys)


def _steps_from(data: bytes, keys: Sequence[bytes], may_unscramble: bool) -> Iterator[tuple[bytes, bool]]:
    yield from ((result, False) for result in _unspelled(data))
    if may_unscramble and len(_EVERYDAY_WORDS.findall(data, 0, _HEAD)) < 2:
        yield from ((result, True) for result in _unscrambled(data, keys))


def _unspelled(data: bytes) -> Iterator[bytes]:
    head = data[:256]
    with suppress(ValueError):
        if _MARKED_HEX(head):
            yield bytes.fromhex(re.sub(rb"%|\\x|&H|,", b"", data).decode())
        elif _NUMBERS(head) and not (_HEX(head) and re.search(rb"[a-fA-F]", head)):
            yield bytes([int(number, 16 if b"x" in number else 10) & 0xFF for number in _NUMBER.findall(data)])
        elif _HEX(head):
            yield op.as_bytes(op.from_hex(data.translate(None, b"-:,").decode()))
        elif _BASE32(head):
            yield op.as_bytes(op.from_base32("".join(data.decode().split())))
        elif _BASE64(head):
            yield op.as_bytes(op.from_base64(data.decode().partition("=")[0]))
        elif _ESCAPED(head):
            yield op.from_percents(data.decode()).encode("latin-1", "replace")
        elif head[1:32:2] == bytes(16) and head[:32:2].isalnum():
            yield data[::2]
    if not head.isascii() and (unpacked := decompressed(data)):
        yield unpacked


def _unscrambled(data: bytes, keys: Sequence[bytes]) -> Iterator[bytes]:
    """Reversed, rotated, shifted or under XOR, where its start then shows promise."""
    head = data[:_HEAD]
    backwards = data[: -_HEAD - 1 : -1]
    if _is_promising(backwards) or _BASE64(backwards) or _HEX(backwards) or _NUMBERS(backwards):
        yield data[::-1]
    if head.isascii():
        yield codecs.encode(data.decode("latin-1"), "rot13").encode("latin-1")
    scores = _TABLE_WEIGHTS @ np.bincount(np.frombuffer(head, np.uint8), minlength=256)
    likely = np.isin(_ONE_BYTE_TABLES[:, head[0]], list(_FIRST_BYTES))
    likely[np.argsort(-scores)[:2]] = True
    for table in _ONE_BYTE_TABLES[likely]:
        if _is_promising(head.translate(table)):
            yield data.translate(table)
    for key in (*keys, *_keys_in_header(head)):
        if _is_promising(_xored(head, key)) and _xored(head, key).count(key) < 2:
            yield _xored(data, key)


def _is_promising(head: bytes) -> bool:
    return _PROMISING.match(head) is not None or _CODE_WEIGHTS[np.frombuffer(head, np.uint8)].mean() > 0.8


def _keys_in_header(head: bytes) -> Iterator[bytes]:
    """Bytes 28 to 59 of a Windows program are zero, so there a repeating key shows."""
    for length in range(2, LONGEST_KEY + 1 if len(head) >= 60 else 0):
        key = bytes(head[28 + (place - 28) % length] for place in range(length))
        if _xored(head[:2], key) == b"MZ":
            yield key


def _xored(data: bytes, key: bytes) -> bytes:
    stream = (key * (len(data) // len(key) + 1))[: len(data)]
    return (np.frombuffer(data, np.uint8) ^ np.frombuffer(stream, np.uint8)).tobytes()
