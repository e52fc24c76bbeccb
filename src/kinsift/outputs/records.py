"""Records as a terminal table, JSON lines or CSV."""

from __future__ import annotations

import csv
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from kinsift.outputs.text import printable, spreadsheet_text

Record = Mapping[str, Any]
FORMATS = ("table", "jsonl", "csv")
VERDICTS = ("known", "ambiguous", "unknown", "opaque", "container", "unsupported", "error")  # as they are listed
_ROWS_THAT_SET_WIDTHS = 500


def write_records(
    records: Iterable[Record], format: str, columns: Sequence[str], table_columns: Sequence[str] | None = None
) -> None:
    """Stream records to stdout. JSON lines hold every field, CSV the `columns`, and the table may show fewer."""
    if format == "jsonl":
        encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode
        for record in records:
            sys.stdout.write(f"{encode(record)}\n")
    elif format == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_csv_cell(record[name]) for name in columns] for record in records)
    else:
        _write_table(records, table_columns or columns)
    sys.stdout.flush()


def _csv_cell(value: Any) -> Any:
    return spreadsheet_text(_text(value)) if isinstance(value, str | list | tuple) else value


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, dict):
        return " ".join(map(_text, value.values()))
    if isinstance(value, float):
        return f"{value:.3f}"
    return "-" if value is None else str(value)


def _write_table(records: Iterable[Record], columns: Sequence[str]) -> None:
    # Plain padding, not Rich: it streams, never cuts a path short, and is quick on a million rows.
    rows = ([printable(_text(record[name])) for name in columns] for record in records)
    head = [list(columns), *islice(rows, _ROWS_THAT_SET_WIDTHS)]
    widths = [max(map(len, cells)) for cells in zip(*head, strict=True)]
    for part in (head, rows):
        for row in part:
            print("  ".join(map(str.ljust, row, widths)).rstrip())
