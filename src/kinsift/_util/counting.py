"""A number with its noun, for messages."""

from __future__ import annotations

_PLURALS = {"family": "families"}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else _PLURALS.get(noun, noun + 's')}"
