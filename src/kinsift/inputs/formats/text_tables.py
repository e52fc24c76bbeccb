"""CSV, TSV and spreadsheet feature tables, a block of lines at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import csv

from kinsift._util.numbers import cell_as_number
from kinsift.inputs.formats.cells import CellReader
from kinsift.inputs.formats.delimited import HEAD_LINES, column_key, find_header, find_separator, records, split_line
from kinsift.inputs.formats.extra_rows import is_unit_row, total_rows
from kinsift.inputs.formats.rows import DESCRIBING_COLUMNS, TOTALS, record_origin
from kinsift.inputs.formats.tables import Header
from kinsift.inputs.formats.task import BLOCK_BYTES
from kinsift.inputs.formats.text import open_text
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.samples import Batch, Failure

_ROWS_BELOW_UNITS = 5


def read_text_table(file: File, options: ReadOptions) -> Iterator[Batch]:
    with open_text(file) as text:
        head = list(islice(text, HEAD_LINES))
        separator = find_separator(head)
        expected = options.columns.names if options.columns else ()
        start = find_header(head, separator, DESCRIBING_COLUMNS.union(map(column_key, expected)))
        if start is None:
            return
        names = split_line(head[start].removeprefix("#"), separator)
        if _is_data(names):
            names = [f"x{position}" if name else "" for position, name in enumerate(names)]
        else:
            start += 1
        table = _TextTable(file, separator, names, options)
        lines = table.without_units(head[start:])
        while lines := lines + text.readlines(BLOCK_BYTES):
            if sum(line.count('"') for line in lines) % 2:  # the block ends inside a cell
                for line in islice(text, HEAD_LINES):
                    lines.append(line)
                    if line.count('"') % 2:
                        break
            yield table.read(lines)
            lines = []


def _is_data(cells: list[str]) -> bool:
    """Numbers are no header, unless they count the columns."""
    filled = [cell for cell in cells if cell]
    counting = len(filled) > 2 and filled in ([str(n + first) for n in range(len(filled))] for first in (0, 1))
    names_bytes = all(cell.lower().startswith("0x") for cell in filled)
    return not (counting or names_bytes) and all(cell_as_number(cell) is not None for cell in filled)


class _TextTable:
    def __init__(self, file: File, separator: str, names: list[str], options: ReadOptions) -> None:
        self.file, self.separator, self.names, self.options = file, separator, names, options
        self.header = Header(file, names, options)
        self.cells = CellReader(self.header.ranges)
        self.rows_read = 0

    def without_units(self, lines: list[str]) -> list[str]:
        """The lines after the header, less a first one of units."""
        first = list(islice(records(lines, self.separator, len(self.names)), _ROWS_BELOW_UNITS))
        rows, described = [cells for _, cells in first], list(self.header.described.values())
        return lines[first[1][0] :] if len(rows) > 1 and is_unit_row(rows[0], rows[1:], described) else lines

    def read(self, lines: list[str]) -> Batch:
        failures: list[Failure] = []
        rows: Any
        if (table := self._split_clean(lines)) is not None:
            rows = range(self.rows_read, self.rows_read + len(table))
            self.rows_read += len(table)
        else:
            table, rows = self._split_untidy(lines, failures)
        features, unread = self.cells.read({name: table.column(at) for name, at in self.header.features.items()})
        unread |= dict.fromkeys(total_rows(table, features, self.header.id_column), TOTALS)
        batch = self.header.batch(table, features, rows, unread)
        return replace(batch, failures=failures + batch.failures)

    def _split_clean(self, lines: list[str]) -> pa.Table | None:
        """Arrow's parser, which is many times faster, for blocks in which each line is one whole row."""
        text, names = "".join(lines), [str(position) for position in range(len(self.names))]
        if f'{self.separator} "' in text or any(map(self._is_no_row, lines)):
            return None
        with suppress(pa.ArrowInvalid):
            table = csv.read_csv(
                pa.py_buffer(text.encode()),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=2 * BLOCK_BYTES),
                csv.ParseOptions(delimiter=self.separator),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
            if len(table) == len(lines):
                return table.rename_columns(self.names)
        return None

    def _is_no_row(self, line: str) -> bool:
        return not line.lstrip(f'{self.separator}" \t\n') or (
            line.lstrip('"\ufeff').startswith(self.names[0]) and self._is_header(split_line(line, self.separator))
        )

    def _is_header(self, cells: list[str]) -> bool:
        """It comes again where files were joined end to end."""
        return (
            cells[1:] == self.names[1:] and column_key(cells[0]) == column_key(self.names[0]) and not cells[0].isdigit()
        )

    def _split_untidy(self, lines: list[str], failures: list[Failure]) -> tuple[pa.Table, list[int]]:
        kept, rows, width = [], [], len(self.names)
        named_width = max(position for position, name in enumerate(self.names) if name) + 1
        for _, cells in records(lines, self.separator, width):
            fits = len(cells) >= named_width and not any(cells[width:])
            if self._is_header(cells) or (not fits and cells[0].startswith("#")):
                continue
            if fits:
                kept.append(cells[:width] + [""] * (width - len(cells)))
                rows.append(self.rows_read)
            else:
                record = dict(zip(map(column_key, self.names), cells, strict=False))
                origin = record_origin(self.file, record, self.rows_read, self.options.key_columns)
                failures.append(Failure(origin, f"the row has {len(cells)} cells, not {width}"))
            self.rows_read += 1
        columns = zip(*kept, strict=True) if kept else [()] * width
        return pa.table([pa.array(column, pa.string()) for column in columns], self.names), rows
