"""Comparing text as people do. The page's search.js does the same for a batch."""

from __future__ import annotations

import re
import unicodedata
from typing import get_args, get_type_hints

from kinsift.model.verdicts import Verdict

# Unicode does not split these into a plain letter and a mark.
PLAIN_LETTERS = {"Ø": "O", "Ł": "L", "Đ": "D", "Ħ": "H", "Æ": "AE", "Œ": "OE"}
_PLAIN = str.maketrans(PLAIN_LETTERS)
_VERDICTS = {verdict.upper(): verdict for verdict in get_args(get_type_hints(Verdict)["verdict"])}
_DIGITS = re.compile(r"([0-9]+)")


def folded(text: str) -> str:
    """In capitals, without accents or invisible characters."""
    if text.isascii() and text.isprintable():
        return text.upper()
    capitals = unicodedata.normalize("NFKD", text).lower().upper()  # through the lower case, so that ẞ becomes SS
    return "".join(" " if char.isspace() else char for char in capitals if _counts(char)).translate(_PLAIN)


def matches(words: list[str], verdict: str, names: str, facts: str) -> bool:
    """Whether a sample has all the folded words. A verdict's name is not looked for in the facts, but in a phrase."""
    names = folded(names if names.isprintable() else f"{names} {_spelled_out(names)}")
    text = f"{names} {folded(facts)}"
    if len(words) > 1 and " ".join(words) in text:
        return True
    return all(_VERDICTS[word] == verdict or word in names if word in _VERDICTS else word in text for word in words)


def counting_order(text: str) -> list[str | int]:
    """A key by which file2 comes before File10."""
    parts = _DIGITS.split(folded(text))
    return [int(part[:100]) if at % 2 else part for at, part in enumerate(parts)]


def _counts(char: str) -> bool:
    category = unicodedata.category(char)
    return char.isspace() or not (category == "Mn" or category.startswith("C"))


def _spelled_out(text: str) -> str:
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
