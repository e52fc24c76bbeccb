"""Delimited text as people save it: any separator, titles above the header, empty rows."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache

HEAD_LINES = 200
CODE_FENCE = "```"
_SAVED_INDEXES = ("unnamed:_0", "_index_level_0_")
_SEPARATORS = "\t;,|"  # on a tie the first wins: decimal commas are common, stray tabs are not


@lru_cache(1 << 12)
def column_key(name: str) -> str:
    """Equal for spellings of one column's name. It is empty for a saved index."""
    key = re.sub(r"[\s_-]+", "_", name.lstrip("#\ufeff").strip().strip('"').casefold())
    return "" if key in _SAVED_INDEXES else key


@lru_cache
def _dialect(separator: str, strict: bool) -> csv.Dialect:
    return csv.reader([], delimiter=separator, skipinitialspace=True, strict=strict).dialect  # type: ignore[return-value]


def split_line(line: str, separator: str) -> list[str]:
    if '"' not in line and separator != " ":
        return list(map(str.strip, line.split(separator)))
    try:
        return [cell.strip() for cell in next(csv.reader([line], _dialect(separator, False)), [])]
    except csv.Error:
        return [line]


def find_separator(head: Sequence[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""

    def agreeing_lines(separator: str) -> int:
        widths = Counter(len(split_line(line, separator)) for line in head)
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max(_SEPARATORS, key=agreeing_lines)
    return best if agreeing_lines(best) * 2 >= agreeing_lines(" ") else " "


def find_header(head: Sequence[str], separator: str, names: Container[str]) -> int | None:
    """The line with most of the known column `names`, or else the first that is as full as the rest."""
    rows = [split_line(line, separator) for line in head]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        return None
    usual = Counter(count for count in filled if count).most_common(1)[0][0]
    # The header of a saved index is empty.
    fewest = [usual - (usual > 2 or row[:1] == [""]) for row in rows]
    full = [number for number, count in enumerate(filled) if count and count >= fewest[number]]
    known = {number: sum(column_key(cell) in names for cell in rows[number]) for number in full[:20]}
    if any(known.values()):
        return max(known, key=lambda number: (known[number], filled[number]))
    return next((number for number in full if not head[number].startswith("#")), full[0])


def records(lines: Sequence[str], separator: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the index of its line. A quote that never closes costs only its own line."""
    start = 0
    while start < len(lines):
        cells, used = split_line(lines[start], separator), 1
        if lines[start].count('"') % 2:
            reader = csv.reader(lines[start : start + HEAD_LINES], _dialect(separator, True))
            try:
                if len(joined := next(reader)) == width:
                    cells, used = [cell.strip() for cell in joined], reader.line_num
            except csv.Error:
                pass
        if any(cells) and not cells[0].startswith(CODE_FENCE):
            yield start, cells
        start += used
