"""Excel and OpenDocument workbooks, as the CSV text that the other readers take."""

from __future__ import annotations

import csv
import io
import re
import zipfile
from typing import Any, BinaryIO

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from kinsift._util.numbers import parse_cell

_TITLE_ROWS = 20
_SHEET = re.compile(r"xl/(worksheets/\w+\.xml)")
_SHEET_LINKS = "xl/_rels/workbook.xml.rels"
_RELATION = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def as_csv(stream: BinaryIO) -> io.StringIO:
    """The rows of the fullest visible sheet, and of any other under the same header."""
    book = CalamineWorkbook.from_filelike(_with_list_of_sheets(stream))
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    names = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown]
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in names]
    fullest = max(sheets, key=lambda rows: sum(map(_filled, rows)), default=[])
    header = max(fullest[:_TITLE_ROWS], key=_words, default=None)
    table: list[list[Any]] = []
    for rows in sheets:
        if header in rows[:_TITLE_ROWS]:
            table += rows[rows.index(header) + 1 :] if table else rows
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in table)
    text.seek(0)
    return text


def _with_list_of_sheets(stream: BinaryIO) -> BinaryIO:
    """A workbook that a script has written by hand may hold its sheets without the parts that lead to them."""
    book = io.BytesIO(stream.read())
    names = zipfile.ZipFile(book).namelist() if zipfile.is_zipfile(book) else []
    sheets = [match[1] for name in names if (match := _SHEET.fullmatch(name))]
    if sheets and _SHEET_LINKS not in names:
        listed = "".join(f'<sheet name="{n}" r:id="r{n}"/>' for n in range(len(sheets)))
        with zipfile.ZipFile(book, "a") as archive:
            archive.writestr("xl/listed.xml", f'<workbook xmlns:r="{_RELATION}"><sheets>{listed}</sheets></workbook>')
            archive.writestr("xl/_rels/listed.xml.rels", _links("worksheet", sheets))
            archive.writestr("_rels/.rels", _links("officeDocument", ["xl/listed.xml"]))
    book.seek(0)
    return book


def _links(relation: str, targets: list[str]) -> str:
    links = (f'<Relationship Id="r{n}" Type="{_RELATION}/{relation}" Target="{to}"/>' for n, to in enumerate(targets))
    return f"<Relationships>{''.join(links)}</Relationships>"


def _filled(row: list[Any]) -> int:
    return len(row) - row.count("")


def _words(row: list[Any]) -> int:
    return sum(isinstance(value, str) and value != "" for value in row)


def _cell_text(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    # A number is certain, so its text must not be open to two readings, as 1.234 is.
    is_doubtful = text[-4:-3] == "." and parse_cell(text, ",") != value
    return f"{text}0" if is_doubtful else text
