"""One directed graph to a file, as in MalNet: a line holds an edge's source and target."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from kinsift.errors import InputError
from kinsift.inputs.formats.detection import EDGE_HEADER
from kinsift.inputs.formats.task import origin_of_derived, read_text
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.samples import Batch

_DECLARED_EDGES = re.compile(r"(?m)^#.*\bEdges: *(\d+)")
_AS_SPACES = str.maketrans(',;"', "   ")


def adjacency(edges: np.ndarray) -> sparse.csr_array:
    """Nodes are numbered afresh: their ids may have gaps, or be names."""
    nodes, numbers = np.unique(edges, return_inverse=True)
    sources, targets = numbers.reshape(-1, 2).astype(np.int32).T
    graph = sparse.csr_array((np.ones(len(edges), np.float32), (sources, targets)), (max(len(nodes), 1),) * 2)
    graph.data[:] = 1
    return graph


def read_edge_list(file: File, options: ReadOptions) -> Iterator[Batch]:
    text = read_text(file, options)
    declared = _DECLARED_EDGES.search(text[:1000])
    lines = EDGE_HEADER.sub("", text, 1).translate(_AS_SPACES).split("\n")
    try:
        edges = np.loadtxt(lines, np.int64, usecols=(0, 1), ndmin=2)
    except ValueError:
        edges = _named_edges(lines)
    if not len(edges):
        raise InputError("the file holds no edges")
    if declared and len(edges) < int(declared[1]):
        raise InputError(f"cut short: it declares {declared[1]} edges and holds {len(edges)}")
    yield Batch("graph", [origin_of_derived(file)], [adjacency(edges)])


def _named_edges(lines: list[str]) -> np.ndarray:
    numbers: dict[str, int] = {}
    edges = []
    for position, line in enumerate(lines, 1):
        if (cells := line.split()) and not cells[0].startswith(("#", "%")):
            if len(cells) < 2 or (len(cells) > 2 and cells[2][0] not in "{-0123456789"):
                raise InputError(f"line {position} is not a source and a target: {line.strip()[:40]!r}")
            edges.append([numbers.setdefault(name, len(numbers)) for name in cells[:2]])
    return np.array(edges)
