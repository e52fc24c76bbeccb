"""What a model knows of its table's columns, so that readers take every file in the same way."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

_LEEWAY = 10  # the two readings of 1.234 lie 1,000 times apart


class ColumnRange(NamedTuple):
    """The least and greatest magnitude of a column's numbers in training, and whether all were whole."""

    least: float
    greatest: float
    is_whole: bool

    def admits(self, number: float) -> bool:
        is_near = self.least / _LEEWAY <= abs(number) <= self.greatest * _LEEWAY
        return is_near and (number.is_integer() or not self.is_whole)


@dataclass(frozen=True)
class ModelColumns:
    names: tuple[str, ...]
    by_name: bool  # else by position
    ranges: tuple[ColumnRange | None, ...] | None  # None for categories, and for all in a model of format 1


def loose_name(name: str) -> str:
    """A model finds its columns whatever their letter case and padding."""
    return name.strip().casefold()
