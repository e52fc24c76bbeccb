"""CSV and TSV feature tables, a block of lines at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from kinsift.inputs.formats.delimited import HEAD_LINES, column_key, find_header, find_separator, records, split_line
from kinsift.inputs.formats.numbers import NumberStyle
from kinsift.inputs.formats.rows import DESCRIBING_COLUMNS, record_origin
from kinsift.inputs.formats.tables import check_names, is_feature, table_batch
from kinsift.inputs.formats.task import BLOCK_BYTES, NOT_UTF8, open_text
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.samples import Batch, Failure

_CELLS_THAT_SET_STYLE = 200  # per column


def read_text_table(file: File, options: ReadOptions) -> Iterator[Batch]:
    with open_text(file) as text:
        head = list(islice(text, HEAD_LINES))
        separator = find_separator(head)
        start = find_header(head, separator, DESCRIBING_COLUMNS)
        if start is None:
            return
        names = split_line(head[start].removeprefix("#"), separator)
        if _is_data(names):
            names = [f"x{position}" if name else "" for position, name in enumerate(names)]
        else:
            start += 1
        check_names(names)
        table, lines = _TextTable(file, separator, names), head[start:]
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
    return not counting and all(isinstance(NumberStyle(".").parse(cell.replace(",", ".")), float) for cell in filled)


@dataclass
class _TextTable:
    file: File
    separator: str
    names: list[str]
    style: NumberStyle = field(default_factory=NumberStyle)
    rows_read: int = 0

    def read(self, lines: list[str]) -> Batch:
        failures: list[Failure] = []
        rows: Any
        if (table := self._split_clean(lines)) is not None:
            rows = range(self.rows_read, self.rows_read + len(table))
            self.rows_read += len(table)
        else:
            table, rows = self._split_untidy(lines, failures)
        cells = {name: table.column(position) for position, name in enumerate(self.names) if is_feature(name)}
        features = {name: _plain_numbers(column) for name, column in cells.items()}
        if any(values is None for values in features.values()):
            distinct = (column.unique()[:_CELLS_THAT_SET_STYLE].drop_null() for column in cells.values())
            self.style.learn(cell for column in distinct for cell in column.to_pylist())
        for name, values in features.items():
            if values is None or (self.style.decimal == "," and (values % 1).any()):  # there, 1.234 is over a thousand
                features[name] = self._spelled_values(cells[name])
        batch = table_batch(self.file, table, features, rows)
        return replace(batch, failures=failures + batch.failures)

    def _split_clean(self, lines: list[str]) -> pa.Table | None:
        """Arrow's parser, which is many times faster, for blocks in which each line is one whole row."""
        text, names = "".join(lines), [str(position) for position in range(len(self.names))]
        if "\ufffd" in text or f'{self.separator} "' in text or any(map(self._is_no_row, lines)):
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
        for number, cells in records(lines, self.separator, width):
            fits = len(cells) >= named_width and not any(cells[width:])
            if self._is_header(cells) or (not fits and cells[0].startswith("#")):
                continue
            if fits and "\ufffd" not in lines[number]:
                kept.append(cells[:width] + [""] * (width - len(cells)))
                rows.append(self.rows_read)
            else:
                origin = record_origin(
                    self.file, dict(zip(map(column_key, self.names), cells, strict=False)), self.rows_read
                )
                failures.append(Failure(origin, NOT_UTF8 if fits else f"the row has {len(cells)} cells, not {width}"))
            self.rows_read += 1
        columns = zip(*kept, strict=True) if kept else [()] * width
        return pa.table([pa.array(column, pa.string()) for column in columns], self.names), rows

    def _spelled_values(self, column: pa.ChunkedArray) -> np.ndarray:
        """Each cell is read on its own, so that a row's values never depend on its neighbours."""
        encoded = column.fill_null("").combine_chunks().dictionary_encode()
        values = [self.style.parse(cell) for cell in encoded.dictionary.to_pylist()]
        return np.array(values, object if str in map(type, values) else float)[encoded.indices.to_numpy()]


def _plain_numbers(column: pa.ChunkedArray) -> Any:
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.float64()).to_numpy()
    return None
