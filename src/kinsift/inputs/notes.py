"""What the notes on reading share."""

from __future__ import annotations

from collections.abc import Iterable

_EXAMPLES = 3


def some(examples: Iterable[str], most: int = _EXAMPLES) -> str:
    examples = list(examples)
    return ", ".join(examples[:most]) + (", ..." if len(examples) > most else "")
