"""The ii loss (Hassen and Chan 2020): mean_n ||z[n] - mu[y[n]]||^2 - min_{a != b} ||mu[a] - mu[b]||^2."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from kinsift.openset.losses.class_means import class_means


class IILoss(nn.Module):
    """The ii loss (Hassen and Chan, "Learning a neural-network-based representation for open set recognition", 2020).

    It draws samples to their class's mean in the batch, and parts the two closest means. Called on N x D embeddings and
    N whole-number labels, it returns a scalar. A batch of one class has no second term. The loss is unbounded below
    unless the embeddings are normalised.
    """

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        means, present, row_of = class_means(embeddings, labels)
        # Deviations from a mean sum to zero, so the spread has no gradient through the means.
        fixed = means.detach()
        spread = mse_loss(embeddings, fixed.index_select(0, row_of), reduction="sum")
        gaps = torch.cdist(fixed.float(), fixed.float(), compute_mode="donot_use_mm_for_euclid_dist")
        gaps.masked_fill_(present[:, None] == present, torch.inf)
        nearest_gaps, partners = gaps.min(1)
        first = nearest_gaps.argmin(0, keepdim=True)
        second = partners.gather(0, first)
        separation = mse_loss(means.index_select(0, first), means.index_select(0, second), reduction="sum")
        return spread / len(labels) - separation
