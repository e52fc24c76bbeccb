"""Excel and OpenDocument workbooks, as the CSV text that the other readers take."""

from __future__ import annotations

import csv
import io
from typing import Any, BinaryIO

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from kinsift._util.numbers import parse_cell

_TITLE_ROWS = 20


def as_csv(stream: BinaryIO) -> io.StringIO:
    """The rows of the fullest visible sheet, and of any other under the same header."""
    book = CalamineWorkbook.from_filelike(stream)
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    names = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown]
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in names]
    fullest = max(sheets, key=lambda rows: sum(map(_filled, rows)), default=[])
    header = max(fullest[:_TITLE_ROWS], key=_filled, default=None)
    table: list[list[Any]] = []
    for rows in sheets:
        if header in rows[:_TITLE_ROWS]:
            table += rows[rows.index(header) + 1 :] if table else rows
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in table)
    text.seek(0)
    return text


def _filled(row: list[Any]) -> int:
    return len(row) - row.count("")


def _cell_text(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    # A number is certain, so its text must not be open to two readings, as 1.234 is.
    is_doubtful = text[-4:-3] == "." and parse_cell(text, ",") != value
    return f"{text}0" if is_doubtful else text
