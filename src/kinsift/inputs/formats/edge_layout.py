"""Where the edges lie in a text: its separator, its header or titles, and the columns of source and target."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from kinsift.inputs.formats.delimited import CODE_FENCE, column_key, find_separator, split_line

_END = r"(?:_?(?:node|vertex|function|func))?(?:_?(?:id|name))?"
_SOURCE = re.compile(rf"(source|src|from|caller|calling|function|parent|(node|vertex|id)_?[1a]){_END}")
_TARGET = re.compile(rf"(target|dst|dest|destination|to|callee|called|api|child|(node|vertex|id)_?[2b]){_END}")
_TITLE_WORDS = frozenset(("graph", "callgraph", "edges", "edge", "edgelist", "list", "export", "exported"))
_COMMENT = re.compile(rf"\s*(#(?![A-Z/0]+[!?])|%|//|{CODE_FENCE})")  # but not a cell such as #REF!
_ATTRIBUTES = re.compile(r"\s\{('.*)?\}\s*$")  # as networkx writes them
_ARROW = re.compile(r"\s+->\s+")
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_MOST_TITLES = 20


@dataclass(frozen=True)
class EdgeLayout:
    separator: str
    start: int  # the first line after any titles and header
    width: int = 2  # the number of columns; any text after them is the rest of a name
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
                return cls(separator, number + 1, len(cells), *ends, tuple(cells))
        start = _first_edge(rows)
        return cls(separator, start, _width([cells for cells in rows[start:] if cells], separator))


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def edge_cells(line: str, separator: str) -> list[str]:
    """A comment or an empty line has no cells."""
    cells = [] if is_comment(line) else split_line(_bare(line), separator)
    return cells if any(cells) else []


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _bare(line: str) -> str:
    line = _ATTRIBUTES.sub("", line) if line.rstrip().endswith("}") else line
    if " -> " in line and "\t" not in line:
        line = _ARROW.sub("\t", line.rstrip().removesuffix(";"))
    return line.rstrip("\n ")


def _named_ends(cells: list[str]) -> tuple[int, int] | None:
    keys = list(map(column_key, cells))
    sources, targets = ([at for at, key in enumerate(keys) if role.fullmatch(key)] for role in (_SOURCE, _TARGET))
    return (sources[0], targets[0]) if sources and targets else None


def recurs(cells: list[str], below: Sequence[list[str]]) -> bool:
    """Whether these are nodes, since another edge has one. A header may come again too, but whole."""
    names = {cell for cell in cells[:2] if cell}
    return any(row != cells and not names.isdisjoint(row[:2]) for row in below)


def _width(edges: list[list[str]], separator: str) -> int:
    """Between spaces, a third word is a column only if it varies less than the targets, as a kind of edge does."""
    width = min(map(len, edges), default=2)
    if separator != " " or width <= 2:
        return max(width, 2)
    targets, thirds = ({cells[at] for cells in edges} for at in (1, 2))
    return 3 if len(thirds) < len(targets) else 2


def _first_edge(rows: list[list[str]]) -> int:
    """The number of the first line that is no title or header."""
    filled = [number for number, cells in enumerate(rows) if cells]
    for place, number in enumerate(filled[:_MOST_TITLES]):
        later = filled[place + 1 :]
        is_set_apart = len(later) > 1 and later[0] > number + 1 and later[-1] - later[0] == len(later) - 1
        if not _is_title(rows[number], [rows[each] for each in later], is_set_apart):
            return number
    return filled[0] if filled else 0


def _is_title(cells: list[str], below: list[list[str]], is_set_apart: bool) -> bool:
    """Titles are words that no edge has, in a line that differs from the edges or is set apart from them."""
    if not below or all(map(is_number, cells[:2])):
        return False
    usual_width = Counter(sum(map(bool, row)) for row in below).most_common(1)[0][0]
    if sum(map(bool, cells)) != usual_width:
        has_only_weights = len(cells) > 1 and all(cells[:2]) and all(map(is_number, cells[2:]))
        return not (has_only_weights and recurs(cells, below))
    if recurs(cells, below):
        return False
    has_title_word = not _TITLE_WORDS.isdisjoint(cell.casefold().rstrip(":") for cell in cells)
    return is_set_apart or has_title_word or _stands_out(cells, below)


def _stands_out(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a word stands above a column of numbers, as a header's does."""
    rows = [row for row in below if len(row) == len(cells)][-_MOST_TITLES:]
    numeric = [at for at in range(len(cells)) if len(rows) > 1 and all(is_number(row[at]) for row in rows)]
    return any(cells[at] and not is_number(cells[at]) for at in numeric)
