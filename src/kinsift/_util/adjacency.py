"""A user's adjacency matrix, checked, and the names of its nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from kinsift.errors import InputError


class NamedGraph(sparse.csr_array):
    """An adjacency matrix whose nodes have names. What SciPy derives from one has none."""

    node_names: Sequence[str] = ()


def named_graph(links: Any, names: Sequence[str]) -> NamedGraph:
    graph = NamedGraph(links)
    graph.node_names = list(names)
    return graph


def node_names(graph: Any) -> Sequence[str]:
    return graph.node_names if isinstance(graph, NamedGraph) else ()


def checked_adjacency(links: Any, name: str = "the graph", dtype: Any = np.float32) -> sparse.csr_array:
    """A copy in canonical form, with its weights."""
    shape: Any = getattr(links, "shape", ())
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"{name} is not a square adjacency matrix: its shape is {shape}")
    edges = sparse.csr_array(links, dtype=dtype, copy=True)
    if not np.isfinite(edges.data).all():
        raise InputError(f"{name} has an edge whose weight is infinite or NaN")
    edges.sum_duplicates()
    edges.eliminate_zeros()
    return edges
