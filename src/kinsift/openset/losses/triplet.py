"""The triplet loss (Schroff et al. 2015): max(0, d(anchor, positive) - d(anchor, negative) + margin)."""

from __future__ import annotations

from typing import Literal

import torch
from torch import Tensor, nn

from kinsift.errors import InputError
from kinsift.openset.losses.class_means import check_batch, squared_distances

Mining = Literal["semi-hard", "hard", "all"]


class TripletLoss(nn.Module):
    """On squared distances. A batch without triplets costs zero. Memory grows with the batch size squared.

    - `semi-hard`: each positive pair meets the nearest negative beyond the positive, or else the farthest.
    - `hard`: each anchor's farthest positive meets its nearest negative (Hermans et al. 2017).
    - `all`: the mean over the triplets that violate the margin.
    """

    def __init__(self, margin: float = 2.0, mining: Mining = "semi-hard") -> None:
        super().__init__()
        if mining not in ("semi-hard", "hard", "all"):
            raise InputError(f"mining is 'semi-hard', 'hard' or 'all', not {mining!r}")
        self.margin, self.mining = margin, mining

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        check_batch(embeddings, labels)
        distances = squared_distances(embeddings, embeddings)
        negative = labels[:, None] != labels
        positive = (~negative).fill_diagonal_(False) & negative.any(1, keepdim=True)
        far = torch.finfo(distances.dtype).max
        if self.mining == "semi-hard":
            order = _order(distances.detach().neg())
            descending, negative = distances.gather(1, order), negative.gather(1, order)
            next_negative = descending.where(negative, far).cummin(1).values
            farthest_negative = (descending * negative).max(1, keepdim=True).values
            return self._hinge(descending - next_negative.clamp(max=farthest_negative), positive.gather(1, order))
        to_negatives = distances.where(negative, far)
        if self.mining == "hard":
            return self._hinge((distances * positive).amax(1) - to_negatives.amin(1), positive.any(1))
        ascending = to_negatives.gather(1, _order(to_negatives.detach()))
        reach = distances + self.margin
        violations = torch.searchsorted(ascending, reach) * positive
        nearer = nn.functional.pad(ascending.cumsum(1), (1, 0)).gather(1, violations)
        return (violations * reach - nearer).sum() / violations.sum().clamp(min=1)

    def _hinge(self, excess: Tensor, counted: Tensor) -> Tensor:
        return ((excess + self.margin).relu() * counted).sum() / counted.sum().clamp(min=1)


def _order(rows: Tensor) -> Tensor:
    if rows.is_cpu and rows.element_size() >= 4:  # NumPy's vectorised sort is several times as fast
        return torch.from_numpy(rows.numpy().argsort(1))
    return rows.argsort(1)
