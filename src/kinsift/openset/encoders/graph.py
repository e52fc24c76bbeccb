"""Message-passing networks, which embed whole graphs or the nodes of one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import dropout

from kinsift._util.checks import chosen, positive
from kinsift.openset.encoders.graph_batches import (
    ROLES,
    Drawn,
    GraphBatch,
    Linked,
    mean_weights,
    sampled,
    sampled_around,
    symmetric_weights,
)
from kinsift.openset.encoders.messages import GCNConv, JumpingKnowledge, SAGEConv
from kinsift.openset.encoders.readouts import READOUTS
from kinsift.openset.numerics.ragged import Graph, unpack_graphs
from kinsift.openset.recognizer import Vectors


class GraphEncoder(nn.Module, ABC):
    """A node starts from its features, and with `structure` from a learned vector for its in- and out-degree.

    `shape` is that of one node's features. Without a `readout`, the embeddings are those of nodes.
    """

    self_loops = True
    neighbours: int | None = None  # how many each node hears in training

    def __init__(
        self,
        shape: tuple[int, ...],
        dimension: int = 64,
        hidden: int = 32,
        layers: int = 2,
        readout: str | None = "sum",
        dropout: float = 0.0,
        structure: bool = True,
    ) -> None:
        super().__init__()
        positive(hidden=hidden, layers=layers)
        self.dropout, self.hidden = dropout, hidden
        self._first_kept = int(readout is None)
        self.kept_states = layers + 1 - self._first_kept
        self.roles = nn.Embedding(ROLES, hidden) if structure or not shape[0] else None
        self.features = nn.Linear(shape[0], hidden) if shape[0] else None
        self.convolutions = nn.ModuleList(self.convolution(hidden) for _ in range(layers))
        width = self.combined_width()
        self.readout = None if readout is None else chosen(READOUTS, readout, "readout")(width)
        self.project: nn.Module = nn.Linear(width, dimension)
        if self.readout is not None:
            width = self.readout.width
            self.project = nn.Sequential(
                nn.BatchNorm1d(width), nn.Linear(width, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, dimension)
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

    def rows(self, x: Vectors, device: torch.device) -> Drawn:
        """Batches of whole graphs, from packed rows."""
        graphs = [Linked.of(graph, self.self_loops) for graph in unpack_graphs(x)]

        def draw(rows: np.ndarray) -> GraphBatch:
            graph = Linked.joined([graphs[row] for row in rows])
            if self.training and self.neighbours:
                graph = graph._replace(links=sampled(graph.links, self.neighbours))
            return self._batch(graph, [len(graphs[row].roles) for row in rows], device)

        return Drawn(len(graphs), draw)

    def node_rows(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Drawn:
        """Batches of these nodes of one graph. With neighbour sampling, a training step reads a small part of it."""
        linked = Linked.of(graph, self.self_loops)
        whole = None if self.training and self.neighbours else self._batch(linked, [], device)

        def draw(rows: np.ndarray) -> GraphBatch:
            batch, places = whole, nodes[rows]
            if batch is None:
                part, places = sampled_around(linked, places, len(self.convolutions), self.neighbours or 0)
                batch = self._batch(part, [], device)
            return batch._replace(chosen=torch.from_numpy(places).to(device))

        return Drawn(len(nodes), draw)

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

    In training a node hears a sample of `neighbours`. Afterwards it hears them all, so that answers never vary.
    """

    self_loops = False

    def __init__(self, shape: tuple[int, ...], dimension: int = 64, neighbours: int = 10, **options: Any) -> None:
        positive(neighbours=neighbours)
        super().__init__(shape, dimension, **options)
        self.neighbours = neighbours

    def convolution(self, hidden: int) -> nn.Module:
        return SAGEConv(hidden, hidden)

    def link_weights(self, links: sparse.csr_array) -> np.ndarray:
        return mean_weights(links)


class JKNet(GCN):
    """A GCN that keeps every layer's state, and `jump`s them together by cat, max or lstm (Xu et al. 2018)."""

    def __init__(self, shape: tuple[int, ...], dimension: int = 64, jump: str = "cat", **options: Any) -> None:
        self._keeps_all = chosen({"cat": True, "max": False, "lstm": False}, jump, "jump")
        super().__init__(shape, dimension, **options)
        self.jump = JumpingKnowledge(jump, self.hidden, self.kept_states)

    def combined_width(self) -> int:
        return self.hidden * (self.kept_states if self._keeps_all else 1)

    def combine(self, states: list[Tensor]) -> Tensor:
        return self.jump(states)
