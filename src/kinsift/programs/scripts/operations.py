"""The pure operations that constants are folded with. One that does not apply to its operands raises `NOT_FOLDED`.

Text and bytes are both `str`. A method's receiver is its first operand.
"""

from __future__ import annotations

import base64
import binascii
import codecs
import math
import operator
import re
from collections.abc import Callable
from itertools import cycle
from typing import Any, NamedTuple
from urllib.parse import unquote

from kinsift.programs.scripts.compression import decompressed
from kinsift.programs.scripts.limits import check_value_size
from kinsift.programs.scripts.tokens import number_of, whole_if_possible

NOT_FOLDED = (TypeError, ValueError, LookupError, ArithmeticError, AttributeError)
Operation = Callable[..., Any]

_LARGEST = 2**64
_LIST_ITEM_BYTES = 16
_LONGEST_PATTERN = 200
# Characters, classes and alternatives. Without repetition, matching takes linear time.
_PLAIN_PATTERN = re.compile(r"(?:[^\\\[(){*+?]|\\[\Wsdwrnt]|\[(?:[^\\\[\]&~|]|\\[\Wsdwrnt])+\]|\\[xu](?=[\da-fA-F]))+")
_URL_SAFE = str.maketrans("-_", "+/", "= \t\r\n")


class Pattern(NamedTuple):
    source: str
    flags: str


def size_of(value: object) -> int:
    if isinstance(value, list):
        return _LIST_ITEM_BYTES * len(value)
    return len(value) if isinstance(value, str) else 0


def as_text(value: object) -> str:
    if type(value) not in (str, int, float):
        raise TypeError
    return str(value)


def as_bytes(value: Any) -> bytes:
    if isinstance(value, list):
        return bytes(number & 0xFF for number in value)
    return value.encode("latin-1")


def as_number(value: Any, base: int = 10) -> int | float:
    if isinstance(value, str):
        value = number_of(value.strip()) if base == 10 else int(value[:20], base)
    if not isinstance(value, int | float):
        raise TypeError
    return value


def same(value: Any, *_: object) -> Any:
    return value


def listed(*items: Any) -> list[Any]:
    return list(items)


def arithmetic(function: Operation) -> Operation:
    def applied(*operands: Any) -> int | float:
        result = function(*map(as_number, operands))
        if not abs(result) < _LARGEST:
            raise OverflowError
        return whole_if_possible(float(result)) if isinstance(result, float) else result

    return applied


_sum, _difference, _product, _xor = map(arithmetic, (operator.add, operator.sub, operator.mul, operator.xor))


def concatenate(left: Any, right: Any) -> str:
    return as_text(left) + as_text(right)


def add(left: Any, right: Any) -> Any:
    if isinstance(left, list) and isinstance(right, list):
        return left + right
    return concatenate(left, right) if isinstance(left, str) or isinstance(right, str) else _sum(left, right)


def subtract_or_nan(left: Any, right: Any) -> int | float:
    """As JavaScript does. Obfuscators pass such differences as arguments that nothing reads."""
    try:
        return _difference(left, right)
    except (TypeError, OverflowError):
        return math.nan


def multiply(left: Any, right: Any) -> Any:
    if not isinstance(left, str):
        return _product(left, right)
    check_value_size(len(left) * operator.index(right))
    return left * right


def xor(left: Any, right: Any) -> Any:
    if isinstance(left, str) and isinstance(right, str):
        return "".join(chr(ord(one) ^ ord(other)) for one, other in zip(left[:4096], cycle(right)))
    return _xor(left, right)


def negation(value: Any) -> bool:
    return not (isinstance(value, list | dict) or value)


def number_range(first: int, last: int) -> list[int]:
    check_value_size(_LIST_ITEM_BYTES * abs(last - first))
    return list(range(first, last + 1) if first <= last else range(first, last - 1, -1))


def characters(*codes: Any) -> str:
    flat = codes[0] if len(codes) == 1 and isinstance(codes[0], list) else codes
    return "".join(code if isinstance(code, str) and len(code) == 1 else chr(int(as_number(code))) for code in flat)


def character_list(value: Any) -> list[str]:
    return list(value if isinstance(value, str) else characters(value))


def code_at(text: str, place: int = 0) -> int:
    return ord(text[place])


def item(holder: Any, place: Any) -> Any:
    if isinstance(place, list) and not isinstance(holder, dict):
        return [holder[each] for each in place if -len(holder) <= each < len(holder)]
    return holder[place]


def join(items: Any, separator: str = "") -> str:
    if isinstance(items, str) and isinstance(separator, list):  # as Python, Perl and PHP order them
        items, separator = separator, items
    texts = list(map(as_text, items))
    check_value_size(sum(map(len, texts)) + len(separator) * len(texts))
    return separator.join(texts)


def split(text: str, separator: str | Pattern) -> list[str]:
    check_value_size(_LIST_ITEM_BYTES * (text.count(separator) if isinstance(separator, str) else len(text)))
    if isinstance(separator, Pattern):
        return _compiled(separator).split(text)
    return text.split(separator) if separator else list(text)


def reverse(value: Any) -> Any:
    return value[::-1]


def _compiled(pattern: Pattern) -> re.Pattern[str]:
    if len(pattern.source) > _LONGEST_PATTERN or not _PLAIN_PATTERN.fullmatch(pattern.source) or "--" in pattern.source:
        raise ValueError
    try:
        return re.compile(pattern.source, re.IGNORECASE if "i" in pattern.flags else 0)
    except re.error as error:
        raise ValueError from error


def replace(text: str, old: str | Pattern, new: Any = "", count: int = -1) -> str:
    new = as_text(new)
    if isinstance(old, Pattern):
        check_value_size(len(new) * _compiled(old).subn("", text)[1])
        return _compiled(old).sub(new.replace("\\", r"\\"), text, count=int("g" not in old.flags))
    check_value_size(len(new) * text.count(old))
    return text.replace(old, new, count)


def replace_pattern(text: str, operands: Any, flags: str = "gi") -> str:
    old, new = operands if isinstance(operands, list) else (operands, "")
    return replace(text, Pattern(old, flags), new)


def format_text(template: str, *values: Any) -> str:
    """With fields such as {0} or {}."""
    items = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    texts, turns = list(map(as_text, items)), iter(range(len(items)))
    check_value_size(template.count("{") * max(map(len, texts), default=0) // max(len(texts), 1))
    pieces = re.split(r"\{(\d{0,6})\}", template)
    places = [int(field) if field else next(turns, len(texts)) for field in pieces[1::2]]
    pieces[1::2] = [texts[place] for place in places]
    return join(pieces)


def format_percent(template: str, *values: Any) -> str:
    """With the fields %s, %d and %c."""
    pieces = re.split(r"%([sdc])", template)
    fields = zip(pieces[1::2], values, strict=True)
    pieces[1::2] = [characters(value) if field == "c" else as_text(value) for field, value in fields]
    return join(pieces)


def between(value: Any, start: int | None = None, end: int | None = None, step: int | None = None) -> Any:
    return value[start:end:step]


def part(text: str, start: int, length: int | None = None) -> str:
    return text[start:][:length]


def part_from_one(text: str, start: int, length: int | None = None) -> str:
    return part(text, start - 1, length)


def from_base64(value: Any, *_: object) -> str:
    return binascii.a2b_base64(_padded(as_text(value).translate(_URL_SAFE)), strict_mode=True).decode("latin-1")


def _padded(digits: str) -> str:
    return digits + "=" * (-len(digits) % 4)


def from_base32(text: str) -> str:
    return base64.b32decode(text).decode("latin-1")


def from_base85(text: str) -> str:
    return base64.b85decode(text).decode("latin-1")


def from_hex(text: str) -> str:
    return bytes.fromhex(text.removeprefix("0x")).decode("latin-1")


def from_percents(text: str) -> str:
    widened = re.sub(r"%u([\da-fA-F]{4})", lambda match: chr(int(match[1], 16)), text)
    return unquote(widened, "latin-1")


def rot13(text: str) -> str:
    return codecs.decode(text, "rot13")


def inflate(value: Any, *_: object) -> str:
    if (unpacked := decompressed(as_bytes(value))) is None:
        raise ValueError
    return unpacked.decode("latin-1")


def decode(value: Any, encoding: str = "utf8", *_: object) -> str:
    """Text stays as it is, since its bytes are its characters."""
    name = encoding.lower().replace("-", "").replace("_", "")
    if name.startswith(("utf16", "ucs2", "unicode")):
        return as_bytes(value).decode("utf-16-le")
    if name in _CODECS:
        return _CODECS[name](value)
    return characters(value) if isinstance(value, list) else as_text(value)


def pack(template: str, *values: Any) -> str:
    return {"h*": from_hex, "c*": characters, "u*": characters}[template.lower()](*values)


_CODECS: dict[str, Operation] = {"base64": from_base64, "hex": from_hex, "rot13": rot13, "zlib": inflate}
