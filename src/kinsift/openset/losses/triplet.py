"""The triplet loss (Schroff et al. 2015): max(0, d(anchor, positive) - d(anchor, negative) + margin)."""

from __future__ import annotations

from typing import Literal

import torch
from torch import Tensor, nn

from kinsift._util.setting_types import (
    NonNegative,
    checked,
)
from kinsift.openset.losses.class_means import check_batch, squared_distances

Mining = Literal["semi-hard", "hard", "all"]


class TripletLoss(nn.Module):
    """The triplet loss on squared distances (Schroff, Kalenichenko and Philbin, "FaceNet", 2015).

    Called on N x D embeddings and N whole-number labels, it returns a scalar. A batch without triplets costs zero.
    Memory grows with N squared.

    Parameters
    ----------
    margin : by how much a negative should lie farther from the anchor than a positive.
    mining : which triplets count.
        "semi-hard": each positive pair meets the nearest negative beyond the positive, or else the farthest.
        "hard": each anchor's farthest positive meets its nearest negative (Hermans et al. 2017).
        "all": the mean over the triplets that violate the margin.
    """

    @checked
    def __init__(self, margin: NonNegative = 2.0, mining: Mining = "semi-hard") -> None:
        super().__init__()
        self.margin, self.mining = margin, mining

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        check_batch(embeddings, labels)
        distances = squared_distances(embeddings, embeddings)
        negative = labels[:, None] != labels
        has_negative = negative.any(1, keepdim=True)
        positive = (~negative).fill_diagonal_(False) & has_negative
        mine = {"semi-hard": self._semi_hard, "hard": self._hard, "all": self._all}[self.mining]
        return mine(distances, positive, negative)

    def _semi_hard(self, distances: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        order = _order(distances.detach().neg())
        descending, negative = distances.gather(1, order), negative.gather(1, order)
        next_negative = _only(descending, negative).cummin(1).values
        farthest_negative = (descending * negative).max(1, keepdim=True).values
        return self._hinge(descending - next_negative.clamp(max=farthest_negative), positive.gather(1, order))

    def _hard(self, distances: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        farthest_positive = (distances * positive).amax(1)
        nearest_negative = _only(distances, negative).amin(1)
        return self._hinge(farthest_positive - nearest_negative, positive.any(1))

    def _all(self, distances: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        """The negatives that violate a pair's margin are the anchor's nearest, so running sums stand for triplets."""
        to_negatives = _only(distances, negative)
        ascending = to_negatives.gather(1, _order(to_negatives.detach()))
        limits = distances + self.margin
        violations = torch.searchsorted(ascending, limits) * positive
        running_sums = nn.functional.pad(ascending.cumsum(1), (1, 0))
        total = (violations * limits - running_sums.gather(1, violations)).sum()
        return total / violations.sum().clamp(min=1)

    def _hinge(self, excess: Tensor, counted: Tensor) -> Tensor:
        return ((excess + self.margin).relu() * counted).sum() / counted.sum().clamp(min=1)


def _only(distances: Tensor, kept: Tensor) -> Tensor:
    """With every other distance as far as can be."""
    return distances.where(kept, torch.finfo(distances.dtype).max)


def _order(rows: Tensor) -> Tensor:
    if rows.is_cpu and rows.element_size() >= 4:  # NumPy's vectorised sort is several times as fast
        return torch.from_numpy(rows.numpy().argsort(1))
    return rows.argsort(1)
