"""Whether a column that has text in it holds numbers or categories."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from kinsift._util.numbers import cell_as_number, is_blank

_IDENTIFIER_ROWS = 20
_STRAY_SHARE = 0.1
_MOST_PLACEHOLDERS = 3
_FEWEST_MEASUREMENTS = 10  # distinct numbers; with fewer, numbers and words alike are categories


@dataclass(frozen=True)
class MixedColumn:
    numbers: np.ndarray  # NaN at gaps and at text
    texts: pd.Series  # the cells that are neither numbers nor gaps, by position
    is_empty: bool

    @classmethod
    def of(cls, column: pd.Series) -> MixedColumn:
        codes, cells = pd.factorize(column)  # a gap has the code -1
        cells = cells.tolist()
        values = [*map(_as_number, cells), np.nan]
        is_text = np.array([value is None for value in values])[codes]
        texts = pd.Series(column.to_numpy(object)[is_text], np.flatnonzero(is_text), object).map(str)
        is_empty = all(isinstance(cell, str) and is_blank(cell) for cell in cells)
        return cls(np.array(values, float)[codes], texts, is_empty)

    def holds_numbers(self, strays_allowed: int = 0) -> bool:
        """Whether the text is rare, or only stands in for numbers."""
        if np.isnan(self.numbers).all():
            return self.is_empty
        return len(self.texts) <= max(strays_allowed, self._most_strays) or bool(self.placeholders)

    @property
    def placeholders(self) -> list[str]:
        """A few words, such as "timeout", that stand among measurements too often to be slips. They are gaps."""
        if len(self.texts) <= max(1, self._most_strays):
            return []
        words = sorted({_word(text) for text in self.texts.unique()})
        measurements = len(np.unique(self.numbers[~np.isnan(self.numbers)]))
        recur = len(words) <= min(_MOST_PLACEHOLDERS, len(self.texts) // 2)
        return words if recur and measurements >= _FEWEST_MEASUREMENTS else []

    def strays(self, placeholders: list[str]) -> pd.Series:
        return self.texts[[_word(text) not in placeholders for text in self.texts]]

    @property
    def _most_strays(self) -> float:
        return _STRAY_SHARE * (np.count_nonzero(~np.isnan(self.numbers)) + len(self.texts))


def is_identifier(distinct: int, rows: int) -> bool:
    """Text that differs in each of many rows names them, and says nothing else."""
    return distinct == rows >= _IDENTIFIER_ROWS


def _word(text: str) -> str:
    return text.strip().casefold()


def _as_number(cell: Any) -> float | None:
    if isinstance(cell, Number | np.bool_) and not isinstance(cell, complex):
        return float(cell)  # type: ignore[arg-type]
    return cell_as_number(str(cell))
