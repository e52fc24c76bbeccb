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


class Linked(NamedTuple):
    """A graph as the encoders see it. Messages pass both ways; direction lives on in the roles."""

    links: sparse.csr_array  # row i holds the neighbours of node i
    roles: np.ndarray  # each node's bin of in-degree and out-degree
    features: Vectors

    @classmethod
    def of(cls, graph: Graph, self_loops: bool, degree_bins: Sequence[int]) -> Linked:
        """`degree_bins` holds the smallest degree of each bin but the first."""
        edges, nodes = graph.edges, graph.edges.shape[0]
        in_bins = np.searchsorted(degree_bins, np.bincount(edges.indices, minlength=nodes), "right")
        out_bins = np.searchsorted(degree_bins, np.diff(edges.indptr), "right")
        roles = in_bins * (len(degree_bins) + 1) + out_bins
        links = (edges + edges.T).astype(bool)
        if self_loops:
            links = links + sparse.eye_array(nodes, dtype=bool, format="csr")
        return cls(links, roles.astype(np.uint16), graph.features)

    @classmethod
    def joined(cls, graphs: Sequence[Linked]) -> Linked:
        """One graph of which these are the components."""
        first_nodes = np.cumsum([0, *(len(graph.roles) for graph in graphs)], dtype=np.int32)
        neighbours = [graph.links.indices + first for graph, first in zip(graphs, first_nodes, strict=False)]
        counts = np.concatenate([np.diff(graph.links.indptr) for graph in graphs])
        roles = np.concatenate([graph.roles for graph in graphs])
        features = np.concatenate([graph.features for graph in graphs])
        return cls(_links(np.concatenate(neighbours), counts, len(roles)), roles, features)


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
            torch.from_numpy(graph.roles.astype(np.int64)).to(device),
            (torch.tensor(features) if isinstance(features, np.ndarray) else _sparse_tensor(features)).to(device),
            sizes,
        )


class GraphRows:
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
    reached, frontier = np.empty(0, np.int64), np.unique(nodes)
    neighbours, counts = [], []
    for _ in range(hops):
        links = sampled(graph.links[frontier], most)
        neighbours.append(links.indices)
        counts.append(np.diff(links.indptr))
        reached = np.concatenate([reached, frontier])
        frontier = np.setdiff1d(links.indices, reached)
    reached = np.concatenate([reached, frontier])
    counts.append(np.zeros(len(frontier), int))  # the outermost nodes only send
    order = np.argsort(reached)

    def renumbered(numbers: np.ndarray) -> np.ndarray:
        return order[np.searchsorted(reached, numbers, sorter=order)]

    links = _links(renumbered(np.concatenate(neighbours)), np.concatenate(counts), len(reached))
    return Linked(links.sorted_indices(), graph.roles[reached], graph.features[reached]), renumbered(nodes)


def _links(neighbours: np.ndarray, counts: np.ndarray, nodes: int) -> sparse.csr_array:
    bounds = np.concatenate([[0], np.cumsum(counts)]).astype(neighbours.dtype)
    return sparse.csr_array((np.ones(len(neighbours), bool), neighbours, bounds), (len(counts), nodes))


def _sparse_tensor(matrix: sparse.csr_array, values: np.ndarray | None = None) -> Tensor:
    bounds, columns, data = map(
        torch.tensor, (matrix.indptr, matrix.indices, matrix.data if values is None else values)
    )
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        return torch.sparse_csr_tensor(bounds, columns, data, matrix.shape, check_invariants=False)
