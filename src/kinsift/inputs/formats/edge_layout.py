"""Where the edges lie in a text: its separator, its header or titles, and the columns of source and target."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from kinsift.inputs.formats.delimited import CODE_FENCE, column_key, find_separator, split_line

_END = r"(?:_?(?:node|vertex|function|func))?(?:_?(?:id|name))?"
_SOURCE = re.compile(rf"(source|src|from|caller|parent|start|origin|(node|vertex|id)_?[1a]|u){_END}")
_TARGET = re.compile(rf"(target|dst|dest|destination|to|callee|child|end|(node|vertex|id)_?[2b]|v){_END}")
_COMMENT = re.compile(rf"\s*(#(?![A-Z/0]+[!?])|%|//|{CODE_FENCE})")  # but not a cell such as #REF!
_ATTRIBUTES = re.compile(r"\s+\{.*\}\s*$")  # as networkx writes them
_ARROW = re.compile(r"\s+->\s+")
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_MOST_TITLES = 20


@dataclass(frozen=True)
class EdgeLayout:
    separator: str
    start: int  # the first line after any titles and header
    source: int = 0
    target: int = 1
    header: tuple[str, ...] = ()  # if its names told which columns those are

    @classmethod
    def of(cls, head: Sequence[str]) -> EdgeLayout:
        lines = [line for line in map(_bare, head) if not is_comment(line)]
        separator = find_separator([line.replace(";->", "") for line in lines])  # as in Android's method names
        rows = [edge_cells(line, separator) for line in head]
        for number, cells in enumerate(rows[:_MOST_TITLES]):
            if (ends := _named_ends(cells)) and not recurs(cells, rows[number + 1 :]):
                return cls(separator, number + 1, *ends, tuple(cells))
        return cls(separator, _first_edge(rows))


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def edge_cells(line: str, separator: str) -> list[str]:
    """None for a comment or an empty line."""
    cells = [] if is_comment(line) else split_line(_bare(line), separator)
    return cells if any(cells) else []


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _bare(line: str) -> str:
    line = _ATTRIBUTES.sub("", line) if line.rstrip().endswith("}") else line
    return (_ARROW.sub("\t", line.rstrip().removesuffix(";")) if " -> " in line else line).rstrip("\n ")


def _named_ends(cells: list[str]) -> tuple[int, int] | None:
    keys = list(map(column_key, cells))
    sources, targets = ([at for at, key in enumerate(keys) if role.fullmatch(key)] for role in (_SOURCE, _TARGET))
    return (sources[0], targets[0]) if sources and targets else None


def recurs(cells: list[str], below: Sequence[list[str]]) -> bool:
    """Whether these are nodes, since another edge has one. A header may come again too, but whole."""
    names = {cell for cell in cells[:2] if cell}
    return any(row != cells and not names.isdisjoint(row[:2]) for row in below)


def _first_edge(rows: list[list[str]]) -> int:
    """Titles are words that no edge has, in a line that differs from the edges or is set apart from them."""
    filled = [(number, cells) for number, cells in enumerate(rows) if cells]
    if not filled:
        return 0
    usual_width = Counter(sum(map(bool, cells)) for _, cells in filled).most_common(1)[0][0]
    for place, (number, cells) in enumerate(filled[:_MOST_TITLES]):
        below = [row for _, row in filled[place + 1 :]]
        if not below or all(map(is_number, cells[:2])):
            return number
        if sum(map(bool, cells)) == usual_width and (recurs(cells, below) or not _stands_out(cells, below)):
            is_set_apart = not rows[number + 1] and len(below) > 1 and all(rows[filled[place + 1][0] : filled[-1][0]])
            if recurs(cells, below) or not is_set_apart:
                return number
        elif usual_width > 1 and recurs(cells, below) and all(cells[:2]) and all(map(is_number, cells[2:])):
            return number  # an edge with a weight among edges without, or the reverse
    return filled[0][0]


def _stands_out(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a word stands above a column of numbers, as a header's does."""
    rows = [row for row in below if len(row) == len(cells)][-_MOST_TITLES:]
    numeric = [at for at in range(len(cells)) if len(rows) > 1 and all(is_number(row[at]) for row in rows)]
    return any(cells[at] and not is_number(cells[at]) for at in numeric)
