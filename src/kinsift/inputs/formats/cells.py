"""The cells of a text table's feature columns, as numbers where they are any."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import compute

from kinsift._util.columns import ColumnRange
from kinsift._util.numbers import decimal_mark_of, parse_cell
from kinsift.errors import InputError

_CELLS_THAT_SHOW_MARK = 200  # per column
_POINT_OF_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_SMALLEST_GROUPED = 1000


@dataclass
class CellReader:
    """Serves one file. Each cell is read on its own, but for those like 1.234 and 1,234, which have two readings.

    For a model, what their column held in training decides, so that no row depends on its neighbours. In training,
    the decimal mark of the file's other numbers does.
    """

    ranges: Mapping[str, ColumnRange] | None  # of the model's numeric columns, by their names in this file
    decimal_mark: str | None = None

    def read(self, cells: Mapping[str, pa.ChunkedArray]) -> tuple[dict[str, np.ndarray], dict[int, str]]:
        """Each column's values, and by row why it cannot be read."""
        plain = {name: _plain_numbers(column) for name, column in cells.items()}
        spelled = {name for name in cells if plain[name] is None or self._may_hold_thousands(name, cells[name])}
        if spelled and self.decimal_mark is None:
            numeric = (cells[name] for name in cells if self.ranges is None or name in self.ranges)
            self.decimal_mark = decimal_mark_of(cell for column in numeric for cell in _cells_that_vote(column))
        values, reasons = {}, dict[int, str]()
        for name, numbers in plain.items():
            if numbers is None or name in spelled or (self.decimal_mark == "," and _has_point(cells[name])):
                numbers = self._spelled(name, cells[name], reasons)
            values[name] = numbers
        return values, reasons

    def _may_hold_thousands(self, name: str, column: pa.ChunkedArray) -> bool:
        known = (self.ranges or {}).get(name)
        return known is not None and _counts_thousands(known) and _has_point(column)

    def _spelled(self, name: str, column: pa.ChunkedArray, reasons: dict[int, str]) -> np.ndarray:
        encoded = column.fill_null("").combine_chunks().dictionary_encode()
        codes, cells = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
        values = [self._value(name, cell) for cell in cells]
        for row in np.flatnonzero(np.array([value is None for value in values], bool)[codes]).tolist():
            reasons[row] = f"in column {name!r}, {_two_readings(cells[codes[row]])}"
        return np.array(values, object if str in map(type, values) else float)[codes]

    def _value(self, name: str, cell: str) -> float | str | None:
        """None for a cell whose two readings nothing tells apart."""
        value = parse_cell(cell)
        if isinstance(value, str) or not _has_group_of_three(cell) or value == (other := parse_cell(cell, ",")):
            return value
        readings = {".": value, ",": float(other)}
        own_mark = "." if "." in cell else ","
        if self.ranges is None:
            if self.decimal_mark is None and own_mark == ",":
                raise InputError(f"in column {name!r}, {_two_readings(cell)}")
            return readings[self.decimal_mark or "."]
        if name not in self.ranges:
            return value
        mark = _mark_for(self.ranges[name], readings, own_mark) or self.decimal_mark
        return readings[mark] if mark and self.decimal_mark in (None, mark) else None


def _mark_for(known: ColumnRange, readings: dict[str, float], own_mark: str) -> str | None:
    """The decimal mark under which a number is like those of training, if only one is."""
    if own_mark == "." and not _counts_thousands(known):
        return "."
    if admitted := [mark for mark, number in readings.items() if known.admits(number)]:
        return admitted[0] if len(admitted) == 1 else None
    if known.is_whole and known.greatest >= _SMALLEST_GROUPED:
        return max(readings, key=lambda mark: abs(readings[mark]))
    return "." if own_mark == "." else None


def _counts_thousands(known: ColumnRange) -> bool:
    return known.is_whole and known.greatest >= _SMALLEST_GROUPED / 10


def _two_readings(cell: str) -> str:
    mark = "point" if "." in cell else "comma"
    return f"{cell.strip()!r} may have a decimal {mark} or a thousands separator: write numbers as 1234.5"


def _has_group_of_three(cell: str) -> bool:
    digits = cell.rstrip(" %)-")
    return digits[-4:-3] in (".", ",")


def _has_point(column: pa.ChunkedArray) -> bool:
    return bool(compute.any(compute.match_substring_regex(column, _POINT_OF_THOUSANDS)).as_py())


def _cells_that_vote(column: pa.ChunkedArray) -> list[str]:
    """None of a column of text, in which an address such as 10.100.200.123 would pass for a number."""
    cells = column.unique()[:_CELLS_THAT_SHOW_MARK].drop_null().to_pylist()
    texts = sum(isinstance(parse_cell(cell), str) for cell in cells)
    return cells if 2 * texts <= len(cells) else []


def _plain_numbers(column: pa.ChunkedArray) -> np.ndarray | None:
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.float64()).to_numpy()
    return None
