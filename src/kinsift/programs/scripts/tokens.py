"""The neutral tokens of all languages. Each is a string: a name, number or operator as written, or a marked value."""

from __future__ import annotations

import re
from functools import lru_cache

TEXT = "\0"  # then the value of a literal. Bytes are held as the first 256 characters
PATTERN = "\1"  # then a regular expression's source, a slash and its flags
FOLDED_NAME = "\2"  # then the name of a variable whose value now stands where it was used
LIST_COMMA = ",,"  # a comma that makes a list, where that is an operator
EDGE = ";"
PADDING = 4  # edges on both sides of a list of tokens, so that a look at a token's neighbours needs no check

_LONGEST_NUMBER = 24
_LEGIBLE = re.compile(r"(?!.*(?:0x|\d\D+\d\D+\d))(?=.*[aeiouy]).*[a-z]{3}", re.IGNORECASE)
_NAME = re.compile(r"[$@%#\[-]?[^\W\d]|\$")


def is_name(token: str) -> bool:
    return _NAME.match(token) is not None


def is_legible(name: str) -> bool:
    """Whether a person may have chosen it. Minifiers and obfuscators give the same names to unrelated scripts."""
    return len(name) <= 60 and _LEGIBLE.match(name) is not None


@lru_cache(1 << 14)
def number_of(token: str) -> int | float | None:
    digits = token.lower().replace("&h", "0x").replace("_", "").rstrip("&nl")
    if token[:1] == "_" or not digits[:1].isdecimal() or len(digits) > _LONGEST_NUMBER:
        return None
    try:
        if digits.isdecimal() or digits[:2] in ("0x", "0o", "0b"):
            return int(digits, 10 if digits.isdecimal() else 0)
        return whole_if_possible(float(digits))
    except ValueError:
        return None


def whole_if_possible(number: float) -> int | float:
    return int(number) if number.is_integer() and abs(number) < 2**63 else number
