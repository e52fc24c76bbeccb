"""Feeding graphs to a network: many small ones at a time, or some nodes of a large one."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from kinsift._util.arrays import places_in_runs
from kinsift.openset.numerics.ragged import Graph
from kinsift.openset.recognizer import Vectors

# The smallest degree of each bin but the first.
_DEGREE_BINS = np.array([1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 128])
ROLES = (len(_DEGREE_BINS) + 1) ** 2


class Linked(NamedTuple):
    """A graph as the encoders see it. Messages pass both ways; direction lives on in the roles."""

    links: sparse.csr_array  # row i holds the nodes that node i hears
    roles: np.ndarray  # each node's bin of in-degree and out-degree
    features: Vectors

    @classmethod
    def of(cls, graph: Graph, self_loops: bool) -> Linked:
        edges, nodes = graph.edges, graph.edges.shape[0]
        degrees = np.bincount(edges.indices, minlength=nodes), np.diff(edges.indptr)
        inward, outward = (np.searchsorted(_DEGREE_BINS, degree, "right") for degree in degrees)
        links = (edges + edges.T).astype(bool)
        if self_loops:
            links = links + sparse.eye_array(nodes, dtype=bool, format="csr")
        return cls(links, (inward * (len(_DEGREE_BINS) + 1) + outward).astype(np.uint8), graph.features)

    @classmethod
    def joined(cls, graphs: Sequence[Linked]) -> Linked:
        """One graph of which these are the components."""
        first_nodes = np.cumsum([0, *(len(graph.roles) for graph in graphs)], dtype=np.int32)
        heard = np.concatenate([graph.links.indices + first for graph, first in zip(graphs, first_nodes, strict=False)])
        counts = np.concatenate([np.diff(graph.links.indptr) for graph in graphs])
        roles, features = (np.concatenate(parts) for parts in list(zip(*graphs, strict=True))[1:])
        return cls(_links(heard, counts, len(roles)), roles, features)


class GraphBatch(NamedTuple):
    adjacency: Tensor  # sparse, and already normalised
    roles: Tensor
    features: Tensor  # dense or sparse
    sizes: list[int]  # of the graphs, whose nodes follow one another
    chosen: Tensor | None = None  # the nodes to embed, in place of the graphs

    @classmethod
    def of(cls, graph: Linked, weights: np.ndarray, sizes: list[int], device: torch.device) -> GraphBatch:
        features = graph.features
        return cls(
            _sparse_tensor(graph.links, weights).to(device),
            torch.from_numpy(graph.roles).to(device).long(),
            (torch.tensor(features) if isinstance(features, np.ndarray) else _sparse_tensor(features)).to(device),
            sizes,
        )


class Drawn:
    """`Rows` whose batches a function makes."""

    def __init__(self, count: int, draw: Callable[[np.ndarray], GraphBatch]) -> None:
        self._count, self._draw = count, draw

    def __len__(self) -> int:
        return self._count

    def take(self, rows: Tensor) -> GraphBatch:
        return self._draw(rows.cpu().numpy())


def symmetric_weights(links: sparse.csr_array) -> np.ndarray:
    """1 / sqrt(the degrees of both ends), for each link."""
    counts = np.diff(links.indptr)
    scale = np.maximum(counts, 1).astype(np.float32) ** -0.5
    return np.repeat(scale, counts) * scale[links.indices]


def mean_weights(links: sparse.csr_array) -> np.ndarray:
    counts = np.diff(links.indptr)
    return np.repeat(1 / np.maximum(counts, 1).astype(np.float32), counts)


def sampled(links: sparse.csr_array, most: int) -> sparse.csr_array:
    """Up to `most` links of each row: evenly spaced from a random start, so that each is as likely and none repeats."""
    degrees = np.diff(links.indptr)
    counts = np.minimum(degrees, most)
    rows = np.repeat(np.arange(len(counts)), counts)
    turns = places_in_runs(counts)
    starts = (torch.rand(len(counts), dtype=torch.float64).numpy() * degrees).astype(np.int64)
    places = (turns * degrees[rows] + starts[rows]) // counts[rows]
    return _links(links.indices[links.indptr[rows] + places], counts, links.shape[1])


def sampled_around(graph: Linked, nodes: np.ndarray, hops: int, most: int) -> tuple[Linked, np.ndarray]:
    """The sampled neighbourhoods of `nodes` as one small graph, and where in it those nodes are."""
    reached, frontier, heard, counts = np.empty(0, np.int64), np.unique(nodes), [], []
    for _ in range(hops):
        links, reached = sampled(graph.links[frontier], most), np.concatenate([reached, frontier])
        heard.append(links.indices)
        counts.append(np.diff(links.indptr))
        frontier = np.setdiff1d(links.indices, reached)
    reached = np.concatenate([reached, frontier])
    order = np.argsort(reached)
    heard_at, nodes_at = (order[np.searchsorted(reached, n, sorter=order)] for n in (np.concatenate(heard), nodes))
    links = _links(heard_at, np.concatenate([*counts, np.zeros(len(frontier), int)]), len(reached))
    return Linked(links.sorted_indices(), graph.roles[reached], graph.features[reached]), nodes_at


def _links(heard: np.ndarray, counts: np.ndarray, nodes: int) -> sparse.csr_array:
    bounds = np.concatenate([[0], np.cumsum(counts)]).astype(heard.dtype)
    return sparse.csr_array((np.ones(len(heard), bool), heard, bounds), (len(counts), nodes))


def _sparse_tensor(matrix: sparse.csr_array, values: np.ndarray | None = None) -> Tensor:
    bounds, columns, data = map(
        torch.tensor, (matrix.indptr, matrix.indices, matrix.data if values is None else values)
    )
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        return torch.sparse_csr_tensor(bounds, columns, data, matrix.shape, check_invariants=False)
