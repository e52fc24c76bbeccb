"""ArcFace (Deng et al. 2019): cross-entropy on scale * cos(angle to each class), the true class's angle + margin."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from kinsift._util.setting_types import (
    Count,
    NonNegative,
    Positive,
    checked,
)
from kinsift.openset.losses.class_means import check_batch


class ArcFaceLoss(nn.Module):
    """ArcFace (Deng et al., "ArcFace: Additive angular margin loss for deep face recognition", 2019).

    Called on N x `dimension` embeddings and N labels below `n_classes`, it returns a scalar. The classes' directions
    are learned, so the optimiser needs this module's parameters too.

    Parameters
    ----------
    n_classes, dimension : the number of directions, and their size.
    margin : the angle, in radians, that is added to that between a sample and its own class.
    scale : what turns cosines into logits.
    """

    @checked
    def __init__(self, n_classes: Count, dimension: Count, margin: NonNegative = 0.5, scale: Positive = 16.0) -> None:
        super().__init__()
        self.directions = nn.Parameter(torch.randn(n_classes, dimension) / math.sqrt(dimension))
        self.n_classes, self.dimension = n_classes, dimension
        self.margin, self.scale = margin, scale

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        check_batch(embeddings, labels)
        cosines = normalize(embeddings, eps=1e-6) @ normalize(self.directions).T
        own = cosines.gather(1, labels[:, None])
        sine = (1 - own.square()).clamp(min=1e-7).sqrt()
        widened = own * math.cos(self.margin) - sine * math.sin(self.margin)
        # Past pi the cosine would rise again, so a fixed penalty takes over.
        widened = widened.where(own > -math.cos(self.margin), own - self.margin * math.sin(self.margin))
        return cross_entropy(self.scale * cosines.scatter(1, labels[:, None], widened), labels)
