"""Rows that people add to a table, and that are no samples: units below the header, and totals."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from pyarrow import compute

from kinsift._util.numbers import cell_as_number, is_blank

_TOTAL = r"(grand |sub|sub-)?totals?( \w+)?|sum total|gesamt(summe|ergebnis)?|summe"
_STATISTIC = r"sum|count|average|avg|mean|median|min|max|minimum|maximum|std|stdev"
_BRACKETED = re.compile(r"[(\[].*[)\]]")
_LAST_ROWS = 10


def is_unit_row(cells: Sequence[str], below: Sequence[Sequence[str]], described: Sequence[int]) -> bool:
    """Whether the row under the header has no name, no number, and its words only above numbers.

    `described` are the positions of the columns that name a row or give its family.
    """
    numeric = {at for row in below for at, cell in enumerate(row) if _is_number(cell)} - set(described)
    words = {at for at, cell in enumerate(cells) if not is_blank(cell) and not _BRACKETED.fullmatch(cell)}
    units = [cells[at] for at in numeric if at < len(cells) and cells[at]]
    if not units or any(map(_is_number, units)):
        return False
    if described and not words & set(described):
        return True
    return words <= numeric and all(unit == "-" or cell_as_number(unit) is None for unit in units)


def _is_number(cell: str) -> bool:
    number = cell_as_number(cell)
    return number is not None and not np.isnan(number)


def total_rows(table: pa.Table, values: Mapping[str, np.ndarray], id_column: str | None) -> list[int]:
    """`table` holds the text of all cells, and `values` what the feature columns were read as."""
    named = [name for name in table.column_names if name]
    last = len(table) - 1
    candidates = set(range(max(last - _LAST_ROWS, 1), len(table)))
    for name in {named[0], id_column or named[0]}:
        is_total = compute.match_substring_regex(table[name], rf"^\s*({_TOTAL}):?\s*$", ignore_case=True)
        candidates.update(np.flatnonzero(is_total.fill_null(False).to_numpy()).tolist())
    rows = {row for row in candidates if _is_called_total(table, named, values, id_column, row)}
    if last > 1 and _adds_up(values, is_unnamed=id_column is not None and not table[id_column][last].as_py()):
        rows.add(last)
    return sorted(rows)


def _is_called_total(
    table: pa.Table, named: list[str], values: Mapping[str, np.ndarray], id_column: str | None, row: int
) -> bool:
    """One word such as Total, and else only numbers. A sample called so has a family, or its word is a category."""
    texts = {}
    for name in named:
        if name in values and values[name].dtype != object:
            continue
        cell = (table[name][row].as_py() or "").strip()
        if cell and (name not in values or cell_as_number(cell) is None):
            texts[name] = cell.removesuffix(":")
    if len(texts) != 1:
        return False
    ((name, word),) = texts.items()
    is_total = re.fullmatch(_TOTAL, word, re.IGNORECASE)
    is_statistic = re.fullmatch(_STATISTIC, word, re.IGNORECASE) and not word.islower()
    if not (is_total or is_statistic):
        return False
    if name == id_column:
        return True
    others = [cell for cell in table[name].to_pylist() if (cell or "").strip().removesuffix(":") == word]
    is_among_numbers = name in values and isinstance(values[name][0], float)
    return is_among_numbers or (bool(is_total) and len(others) == 1)


def _adds_up(values: Mapping[str, np.ndarray], *, is_unnamed: bool) -> bool:
    """Whether the last row holds the sums of the others. One column may do so by chance, in a row with a name."""
    sums = 0
    for column in values.values():
        if column.dtype == object or np.isnan(column[-1]):
            continue
        above = np.nan_to_num(column[:-1], nan=0, posinf=0, neginf=0)
        if not np.isclose(above.sum(), column[-1], rtol=1e-3, atol=0):
            return False
        sums += int(np.count_nonzero(above) > 2)
    return sums >= (1 if is_unnamed else 2)
