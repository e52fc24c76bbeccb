"""PyTorch Geometric's layers, with a quicker sparse product on a CPU."""

from __future__ import annotations

from typing import Any

import torch
from scipy import sparse
from torch import Tensor

from kinsift._util.importing import naming_extras

with naming_extras():
    from torch_geometric import nn as layers


def aggregate(adjacency: Tensor, states: Tensor) -> Tensor:
    """`adjacency @ states`. PyTorch would sort the edges again for every backward pass, half the cost of a step."""
    if states.is_cuda:
        return adjacency @ states
    parts = adjacency.values().numpy(), adjacency.col_indices().numpy(), adjacency.crow_indices().numpy()
    return _Product.apply(sparse.csr_array(parts, tuple(adjacency.shape)), states)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: sparse.csr_array, states: Tensor) -> Tensor:
        context.matrix = matrix
        return torch.from_numpy(matrix @ states.detach().numpy())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(context.matrix.T @ gradients[0].numpy())


class GCNConv(layers.GCNConv):
    def propagate(self, edge_index: Tensor, x: Tensor, **_: Any) -> Tensor:
        return aggregate(edge_index, x)


class SAGEConv(layers.SAGEConv):
    def propagate(self, edge_index: Tensor, x: tuple[Tensor, Tensor], **_: Any) -> Tensor:
        return aggregate(edge_index, x[0])


class GatedGraphConv(layers.GatedGraphConv):
    def propagate(self, edge_index: Tensor, x: Tensor, **_: Any) -> Tensor:
        return aggregate(edge_index, x)


DenseGCNConv, JumpingKnowledge = layers.DenseGCNConv, layers.JumpingKnowledge
