"""Losses on learned class centres. Labels index the centres, and the optimiser needs the loss's parameters too."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from kinsift._util.setting_types import (
    Count,
    NonNegative,
    checked,
)
from kinsift.openset.losses.class_means import check_batch, squared_distances


class CenterLoss(nn.Module):
    """mean_n ||z[n] - c[y[n]]||^2 / 2 (Wen et al., "A discriminative feature learning approach for deep face
    recognition", 2016). Alone it collapses the classes: add it to cross-entropy.

    Called on N x `dimension` embeddings and N labels below `n_classes`, it returns a scalar.

    Parameters
    ----------
    n_classes, dimension : the number of learned centres, and their size. The optimiser needs them too.
    """

    @checked
    def __init__(self, n_classes: Count, dimension: Count) -> None:
        super().__init__()
        self.centers = nn.Parameter(torch.randn(n_classes, dimension))
        self.n_classes, self.dimension = n_classes, dimension

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        check_batch(embeddings, labels)
        return (embeddings - self.centers.index_select(0, labels)).square().sum(1).mean() / 2


class TripletCenterLoss(nn.Module):
    """mean_n max(0, D(z[n], c[y[n]]) + margin - min_{j != y[n]} D(z[n], c[j])), with D half the squared distance
    (He et al., "Triplet-center loss for multi-view 3D object retrieval", 2018).

    Called on N x `dimension` embeddings and N labels below `n_classes`, it returns a scalar.

    Parameters
    ----------
    n_classes, dimension : the number of learned centres, and their size. The optimiser needs them too.
    margin : by how much a sample should be nearer to its own centre than to any other.
    """

    @checked
    def __init__(self, n_classes: Count, dimension: Count, margin: NonNegative = 5.0) -> None:
        super().__init__()
        self.centers = nn.Parameter(torch.randn(n_classes, dimension))
        self.n_classes, self.dimension, self.margin = n_classes, dimension, margin

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        check_batch(embeddings, labels)
        distances = squared_distances(embeddings, self.centers) / 2
        own = labels[:, None]
        nearest_other = distances.scatter(1, own, torch.inf).amin(1, keepdim=True)
        return (distances.gather(1, own) + self.margin - nearest_other).relu().mean()
