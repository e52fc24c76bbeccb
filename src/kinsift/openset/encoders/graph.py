"""Message-passing networks, which embed whole graphs or the nodes of one."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import dropout

from kinsift._util.setting_types import (
    Count,
    Share,
    checked,
)
from kinsift.openset.encoders.batches import ReadsPackedRows
from kinsift.openset.encoders.graph_batches import (
    GraphBatch,
    GraphRows,
    Linked,
    mean_weights,
    sampled,
    sampled_around,
    symmetric_weights,
)
from kinsift.openset.encoders.messages import GCNConv, JumpingKnowledge, SAGEConv
from kinsift.openset.encoders.readouts import Coarsen, ReadoutName, Recurrent, Sum
from kinsift.openset.numerics.ragged import Graph, unpack_graphs
from kinsift.openset.recognizer import Vectors


class GraphEncoder(nn.Module, ReadsPackedRows):
    """A node starts from its features, and with `structure` from a learned vector for its in- and out-degree.

    `shape` is that of one node's features. Without a `readout`, the embeddings are those of nodes.
    """

    self_loops = True
    neighbours: int | None = None  # how many of each node's are sampled in training

    @checked
    def __init__(
        self,
        shape: tuple[int, ...],
        dimension: Count = 64,
        hidden: Count = 32,
        layers: Count = 2,
        readout: ReadoutName | None = "sum",
        dropout: Share = 0.0,
        structure: bool = True,
        *,
        degree_bins: Sequence[Count] = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 128),
        coarse_clusters: Count = 8,
        recurrent_rounds: Count = 2,
        recurrent_state: Count = 16,
        projection_width: Count = 256,
    ) -> None:
        super().__init__()
        self.dropout, self.hidden, self.degree_bins = dropout, hidden, degree_bins
        self._first_kept = 1 if readout is None else 0
        self.kept_states = layers + 1 - self._first_kept
        [n_features] = shape
        n_roles = (len(degree_bins) + 1) ** 2
        self.roles = nn.Embedding(n_roles, hidden) if structure or not n_features else None
        self.features = nn.Linear(n_features, hidden) if n_features else None
        self.convolutions = nn.ModuleList(self.convolution(hidden) for _ in range(layers))
        width = self.combined_width()
        self.readout: Sum | Coarsen | Recurrent | None = None
        if readout == "sum":
            self.readout = Sum(width)
        elif readout == "coarsen":
            self.readout = Coarsen(width, coarse_clusters)
        elif readout == "recurrent":
            self.readout = Recurrent(width, recurrent_rounds, recurrent_state)
        self.project: nn.Module = nn.Linear(width, dimension)
        if self.readout is not None:
            self.project = nn.Sequential(
                nn.BatchNorm1d(self.readout.width),
                nn.Linear(self.readout.width, projection_width),
                nn.BatchNorm1d(projection_width),
                nn.ReLU(),
                nn.Linear(projection_width, dimension),
            )

    @abstractmethod
    def convolution(self, hidden: int) -> nn.Module: ...

    def link_weights(self, links: sparse.csr_array) -> np.ndarray:
        return symmetric_weights(links)

    def combined_width(self) -> int:
        return self.hidden

    def combine(self, states: list[Tensor]) -> Tensor:
        """One state for each node, from those after each layer and, for whole graphs, at the start."""
        return states[-1]

    def forward(self, batch: GraphBatch) -> Tensor:
        # Nodes are learned from few labels, which a hidden layer before the first exchange would overfit.
        states = [self._start(batch) if self.readout is None else self._start(batch).relu()]
        for convolution in self.convolutions:
            states.append(convolution(self._dropped(states[-1]), batch.adjacency).relu_())
        nodes = self.combine(states[self._first_kept :])
        if self.readout is None:
            return self.project(self._dropped(nodes if batch.chosen is None else nodes[batch.chosen]))
        return self.project(self.readout(nodes, batch))

    def rows(self, x: Vectors, device: torch.device) -> GraphRows:
        """Batches of whole graphs, from packed rows."""
        graphs = [Linked.of(graph, self.self_loops, self.degree_bins) for graph in unpack_graphs(x)]

        def draw(rows: np.ndarray) -> GraphBatch:
            graph = Linked.joined([graphs[row] for row in rows])
            if self.training and self.neighbours:
                graph = graph._replace(links=sampled(graph.links, self.neighbours))
            return self._batch(graph, [len(graphs[row].roles) for row in rows], device)

        return GraphRows(len(graphs), draw)

    def node_rows(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> GraphRows:
        """Batches of these nodes of one graph. With neighbour sampling, a training step reads a small part of it."""
        linked = Linked.of(graph, self.self_loops, self.degree_bins)
        whole = None if self.training and self.neighbours else self._batch(linked, [], device)

        def draw(rows: np.ndarray) -> GraphBatch:
            batch, places = whole, nodes[rows]
            if batch is None:
                part, places = sampled_around(linked, places, len(self.convolutions), self.neighbours or 0)
                batch = self._batch(part, [], device)
            return batch._replace(chosen=torch.from_numpy(places).to(device))

        return GraphRows(len(nodes), draw)

    def _batch(self, graph: Linked, sizes: list[int], device: torch.device) -> GraphBatch:
        return GraphBatch.of(graph, self.link_weights(graph.links), sizes, device)

    def _start(self, batch: GraphBatch) -> Tensor:
        parts = [] if self.roles is None else [self.roles(batch.roles)]
        if self.features is not None and batch.features.is_sparse_csr:
            x, weight = batch.features, self.features.weight.T.contiguous()
            values = self._dropped(x.values())
            summed = nn.functional.embedding_bag(
                x.col_indices(), weight, x.crow_indices()[:-1], mode="sum", per_sample_weights=values
            )
            parts.append(summed + self.features.bias)
        elif self.features is not None:
            parts.append(self.features(self._dropped(batch.features)))
        return sum(parts[1:], parts[0])

    def _dropped(self, values: Tensor) -> Tensor:
        return dropout(values, self.dropout) if self.training and self.dropout else values


class GCN(GraphEncoder):
    """Each layer is relu(D^-1/2 (A + I) D^-1/2 H W) (Kipf and Welling 2017)."""

    def convolution(self, hidden: int) -> nn.Module:
        return GCNConv(hidden, hidden, normalize=False)


class GraphSAGE(GraphEncoder):
    """Each layer joins a node's state to the mean of its neighbours' (Hamilton et al. 2017).

    In training a node has a sample of `neighbours`. Afterwards it has them all, so that answers never vary.
    """

    self_loops = False

    @checked
    def __init__(self, shape: tuple[int, ...], dimension: Count = 64, neighbours: Count = 10, **options: Any) -> None:
        super().__init__(shape, dimension, **options)
        self.neighbours = neighbours

    def convolution(self, hidden: int) -> nn.Module:
        return SAGEConv(hidden, hidden)

    def link_weights(self, links: sparse.csr_array) -> np.ndarray:
        return mean_weights(links)


class JKNet(GCN):
    """A GCN that keeps every layer's state, and `jump`s them together by cat, max or lstm (Xu et al. 2018)."""

    @checked
    def __init__(
        self, shape: tuple[int, ...], dimension: Count = 64, jump: Literal["cat", "max", "lstm"] = "cat", **options: Any
    ) -> None:
        self._keeps_all = jump == "cat"
        super().__init__(shape, dimension, **options)
        self.jump = JumpingKnowledge(jump, self.hidden, self.kept_states)

    def combined_width(self) -> int:
        return self.hidden * (self.kept_states if self._keeps_all else 1)

    def combine(self, states: list[Tensor]) -> Tensor:
        return self.jump(states)
