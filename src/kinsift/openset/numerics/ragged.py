"""Traces and graphs as the rows of one sparse array, so that they are sorted, stacked, hashed and saved like vectors.

A trace's row holds its token numbers, which start at 1, in order. A graph's row holds its numbers of nodes and
features, then its adjacency matrix row by row, then its features.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kinsift._util.adjacency import checked_adjacency
from kinsift.errors import InputError
from kinsift.openset.recognizer import Vectors

COLUMNS = 2**31 - 1
MOST_NODES, MOST_FEATURES = 40_000, 10_000  # together they fill the columns
SPARE_TOKENS = 256  # numbers above those of the training tokens, which all other tokens share
_HEADER = 2


class Graph(NamedTuple):
    """`edges[i, j]` is 1 where node i points to node j. `features` has a row for each node, and maybe no columns."""

    edges: sparse.csr_array
    features: Vectors

    @classmethod
    def of(cls, given: Any, name: str = "the graph") -> Graph:
        """From an adjacency matrix, or a pair of one and the nodes' features."""
        links, features = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
        edges = checked_adjacency(links, name)
        edges.data[:] = 1
        if features is None:
            return cls(edges, np.empty((edges.shape[0], 0), np.float32))
        is_sparse = sparse.issparse(features)
        features = sparse.csr_array(features, dtype=np.float32) if is_sparse else np.asarray(features, np.float32)
        if features.ndim != 2 or features.shape[0] != edges.shape[0]:
            raise InputError(f"{name} has {edges.shape[0]} nodes, but features of shape {features.shape}")
        if not np.isfinite(features.data if is_sparse else features).all():
            raise InputError(f"{name} has a feature that is infinite or NaN")
        return cls(edges, features)

    def restricted(self, nodes: np.ndarray) -> Graph:
        return Graph(self.edges[nodes][:, nodes], self.features[nodes])


def pack_traces(traces: Iterable[np.ndarray]) -> sparse.csr_array:
    return _pack((np.arange(len(trace)), trace) for trace in traces)


def unpack_traces(x: Vectors) -> list[np.ndarray]:
    return [values.astype(np.int32) for _, values in _unpack(x)]


def pack_graphs(graphs: Iterable[Graph]) -> sparse.csr_array:
    """A graph of more than MOST_NODES keeps those with the most edges."""
    return _pack(map(_graph_row, graphs))


def unpack_graphs(x: Vectors) -> Iterator[Graph]:
    for columns, values in _unpack(x):
        nodes, width = int(values[0]) - 1, int(values[1]) - 1
        cells, values = columns[_HEADER:] - _HEADER, values[_HEADER:]
        bounds = np.searchsorted(cells, np.arange(nodes + 1) * nodes).astype(np.int32)
        end = bounds[-1]
        features = np.zeros((nodes, width), np.float32)
        features.reshape(-1)[cells[end:] - nodes * nodes] = values[end:]
        yield Graph(sparse.csr_array((values[:end], cells[:end] % max(nodes, 1), bounds), (nodes, nodes)), features)


def _graph_row(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    if graph.features.shape[1] > MOST_FEATURES:
        raise InputError(f"nodes may have up to {MOST_FEATURES:,} features, not {graph.features.shape[1]:,}")
    if graph.edges.shape[0] > MOST_NODES:
        degrees = graph.edges.sum(0) + graph.edges.sum(1)
        graph = graph.restricted(np.sort(np.argsort(-degrees, kind="stable")[:MOST_NODES]))
    nodes, width = graph.features.shape
    edges, features = graph.edges.sorted_indices().tocoo(), sparse.coo_array(graph.features)
    cells = [edges.row * nodes + edges.col, nodes * nodes + features.row * width + features.col]
    # The counts are one too high, because a sparse array may drop a zero.
    values = [np.array([nodes + 1, width + 1]), edges.data, features.data]
    return np.concatenate([np.arange(_HEADER), _HEADER + np.concatenate(cells)]), np.concatenate(values)


def _pack(rows: Iterable[tuple[np.ndarray, np.ndarray]]) -> sparse.csr_array:
    narrow = [(columns.astype(np.int32), values.astype(np.float32)) for columns, values in rows]
    if not narrow:
        raise InputError("there are no samples: the list is empty")
    columns, values = zip(*narrow, strict=True)
    bounds = np.cumsum([0, *map(len, columns)])
    bounds = bounds.astype(np.int32) if bounds[-1] <= COLUMNS else bounds
    return sparse.csr_array((np.concatenate(values), np.concatenate(columns), bounds), (len(narrow), COLUMNS))


def _unpack(x: Vectors) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if isinstance(x, np.ndarray) or x.shape[1] != COLUMNS:
        raise InputError("this encoder takes packed traces or graphs, not vectors")
    return ((x.indices[start:end], x.data[start:end]) for start, end in pairwise(x.indptr))
