"""One directed graph to a file, as in MalNet: a line holds an edge's source and target."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy import sparse

from kinsift._util.adjacency import named_graph
from kinsift._util.numbers import parse_cell
from kinsift._util.spelling import spelling_key
from kinsift.errors import InputError
from kinsift.inputs.formats.delimited import HEAD_LINES
from kinsift.inputs.formats.edge_layout import EdgeLayout, edge_cells, is_number
from kinsift.inputs.formats.task import origin_of_derived
from kinsift.inputs.formats.text import read_text
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.samples import Batch

_DECLARED_EDGES = re.compile(r"(?m)^#.*\bEdges: *(\d+)")
_LONGEST_CASED_NAME = 2
_NUMBER_PAIRS = re.compile(r"(#.*\n)*\d+\s\d+\n\d+\s\d+\n")  # the commonest files need no search for their layout


def adjacency(edges: np.ndarray) -> sparse.csr_array:
    """Nodes are numbered afresh, since their ids may have gaps. Ids that are text are kept, as names."""
    nodes, numbers = np.unique(edges, return_inverse=True)
    graph = _matrix(numbers, len(nodes))
    return named_graph(graph, nodes.tolist()) if nodes.dtype.kind == "U" else graph


def _matrix(edges: np.ndarray, nodes: int) -> sparse.csr_array:
    sources, targets = edges.reshape(-1, 2).astype(np.int32).T
    graph = sparse.csr_array((np.ones(len(sources), np.float32), (sources, targets)), (max(nodes, 1),) * 2)
    graph.data[:] = 1
    return graph


def read_edge_list(file: File, options: ReadOptions) -> Iterator[Batch]:
    text = read_text(file, options)
    graph, count = _graph(text)
    if not count:
        raise InputError("the file holds no edges")
    if (declared := _DECLARED_EDGES.search(text[:1000])) and count < int(declared[1]):
        raise InputError(f"cut short: it declares {declared[1]} edges and holds {count}")
    yield Batch("graph", [origin_of_derived(file)], [graph])


def _graph(text: str) -> tuple[sparse.csr_array, int]:
    """Also gives the number of lines that hold an edge."""
    lines = text.split("\n")
    if _NUMBER_PAIRS.match(text):
        with suppress(ValueError):
            edges = np.loadtxt(lines, np.int64, usecols=(0, 1), ndmin=2)
            return adjacency(edges), len(edges)
    spellings: dict[str, int] = {}
    ends = [spellings.setdefault(name, len(spellings)) for name in _ends(lines, EdgeLayout.of(lines[:HEAD_LINES]))]
    ids = [_node_id(name) for name in spellings]
    is_numbered = all(isinstance(id, int) for id in ids)
    nodes = np.array(ids, object) if is_numbered else np.array(list(map(str, ids)), object)
    distinct, numbers = np.unique(nodes, return_inverse=True)
    graph = _matrix(numbers[ends], len(distinct))
    return graph if is_numbered else named_graph(graph, distinct.tolist()), len(ends) // 2


def _node_id(name: str) -> int | str:
    """A spreadsheet may have written 1400 as 1400.0 or 1,400."""
    if name.isdecimal():
        return int(name)
    number = parse_cell(name) if name[0].isdigit() else name
    return int(number) if isinstance(number, float) and number.is_integer() else _node_name(name)


def _node_name(name: str) -> str:
    """Obfuscators call functions a and A, so short names keep their letter case."""
    return spelling_key(name) if len(name) > _LONGEST_CASED_NAME else name


def _ends(lines: list[str], layout: EdgeLayout) -> Iterator[str]:
    """Each edge's source, then its target."""
    for number, line in enumerate(lines[layout.start :], layout.start + 1):
        cells = edge_cells(line.removeprefix("\ufeff"), layout.separator)
        if not cells or tuple(cells) == layout.header or _is_total_or_units(cells):
            continue
        if len(cells) <= max(layout.source, layout.target) or not (cells[layout.source] and cells[layout.target]):
            raise InputError(f"line {number} is not a source and a target: {line.strip()[:40]!r}")
        if _has_split_name(cells, layout):
            raise InputError(
                f"line {number} has {len(cells)} cells: put names in quotes, or name the columns in a header"
            )
        yield cells[layout.source]
        yield cells[layout.target]


def _is_total_or_units(cells: list[str]) -> bool:
    if cells[0].rstrip(":") == "Total":
        return all(is_number(cell) for cell in cells[1:] if cell)
    return all(cell in ("", "-") for cell in cells)


def _has_split_name(cells: list[str], layout: EdgeLayout) -> bool:
    """Whether further cells may be the rest of a name that holds the separator."""
    further = [cell for cell in cells[layout.width :] if cell]
    if layout.header and layout.separator != " ":
        return bool(further)
    return not all(map(is_number, further)) and not all(map(is_number, cells[:2]))
