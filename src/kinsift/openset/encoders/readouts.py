"""From the states of a graph's nodes to one vector. Each is built from the states' width and states its own."""

from __future__ import annotations

from typing import Literal

import torch
from torch import Tensor, nn

from kinsift.openset.encoders.graph_batches import GraphBatch
from kinsift.openset.encoders.messages import DenseGCNConv, GatedGraphConv, aggregate


def log_sums(states: Tensor, sizes: list[int]) -> Tensor:
    """Of non-negative states. Graphs differ in size by orders of magnitude, hence the logarithm."""
    # Several times quicker on a CPU than a scatter, and repeatable on a GPU.
    return torch.stack([part.sum(0) for part in states.split(sizes)]).log1p()


class Sum(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, states: Tensor, batch: GraphBatch) -> Tensor:
        return log_sums(states, batch.sizes)


class Coarsen(nn.Module):
    """Merges the nodes into a few learned clusters, and convolves again on the graph of those (Ying et al. 2018)."""

    def __init__(self, width: int, clusters: int) -> None:
        super().__init__()
        self.assign, self.convolve = nn.Linear(width, clusters), DenseGCNConv(width, width)
        self.width = clusters * width

    def forward(self, states: Tensor, batch: GraphBatch) -> Tensor:
        shares = self.assign(states).softmax(1)
        neighbours_shares = aggregate(batch.adjacency, shares)
        by_graph = (tensor.split(batch.sizes) for tensor in (shares, states, neighbours_shares))
        merged, links = [], []
        for assignment, nodes, adjacent in zip(*by_graph, strict=True):
            merged.append(assignment.T @ nodes)  # S' X
            links.append(assignment.T @ adjacent)  # S' A S
        coarse = torch.stack(merged).log1p()
        return (coarse + self.convolve(coarse, torch.stack(links).log1p()).relu()).flatten(1)


class Recurrent(nn.Module):
    """Passes messages through one GRU for several rounds, then sums the nodes under a gate (Li et al. 2016)."""

    def __init__(self, width: int, rounds: int, state: int) -> None:
        super().__init__()
        self.narrow, self.propagate = nn.Linear(width, state), GatedGraphConv(state, rounds)
        self.gate, self.width = nn.Linear(state, width), width

    def forward(self, states: Tensor, batch: GraphBatch) -> Tensor:
        gates = self.gate(self.propagate(self.narrow(states), batch.adjacency)).sigmoid()
        return log_sums(gates * states, batch.sizes)


ReadoutName = Literal["sum", "coarsen", "recurrent"]
