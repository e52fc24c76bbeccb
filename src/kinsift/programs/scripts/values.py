"""A folded value as tokens again."""

from __future__ import annotations

import math
from typing import Any

from kinsift.programs.scripts.limits import Budget
from kinsift.programs.scripts.operations import Pattern, size_of
from kinsift.programs.scripts.tokens import PATTERN, TEXT

_SHORTEST_BYTE_LIST = 48
_FIRST_SURROGATE = 0xD800


def tokens_of(value: Any, budget: Budget, depth: int = 0) -> list[str] | None:
    """None for what has no literal, such as a record or a function."""
    budget.spend_bytes(size_of(value))
    if isinstance(value, str):
        return [TEXT + value]
    if isinstance(value, bool):
        return [str(value).lower()]
    if isinstance(value, int | float) and not math.isnan(value):
        return ["-", str(-value)] if value < 0 else [str(value)]
    if isinstance(value, Pattern):
        return [f"{PATTERN}{value.source}/{value.flags}"]
    if not isinstance(value, list) or depth > 1:
        return None
    if len(value) >= _SHORTEST_BYTE_LIST and all(map(_is_character_code, value)):
        return [TEXT + "".join([chr(code if code >= 0 else code + 256) for code in value])]
    tokens = ["["]
    for each in value:
        if (item := tokens_of(each, budget, depth + 1)) is None:
            return None
        tokens += [*item, ","]
    return [*tokens, "]"]


def _is_character_code(value: object) -> bool:
    return type(value) is int and -128 <= value < _FIRST_SURROGATE
