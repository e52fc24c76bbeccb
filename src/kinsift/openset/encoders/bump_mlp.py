"""A network for tables whose outputs do not grow with the distance from the training data."""

from __future__ import annotations

import math

from torch import Tensor, nn

from kinsift._util.setting_types import (
    Count,
    Share,
    checked,
)
from kinsift.openset.encoders.mlp import MLP


class Bump(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return (-x.square().clamp(max=30)).exp()  # the bound keeps slow, subnormal numbers out


class BumpMLP(MLP):
    """One hidden layer of units exp(-x^2). It maps N x `shape` samples to N x `dimension`.

    With ReLU, a classifier is surest of the samples that lie farthest away (Hein, Andriushchenko and Bitterwolf, "Why
    ReLU networks yield high-confidence predictions far away from the training data", 2019). These units fall silent.

    Parameters
    ----------
    shape : of one sample, which is flattened.
    dimension : the size of the embedding.
    hidden : the number of hidden units.
    input_dropout : the share of inputs that training drops. By default 0.3, and less where there are few inputs.
    """

    @checked
    def __init__(
        self, shape: tuple[int, ...], dimension: Count = 64, hidden: Count = 256, input_dropout: Share | None = None
    ) -> None:
        dropped = min(0.3, math.prod(shape) / 150) if input_dropout is None else input_dropout
        super().__init__(shape, dimension, (hidden,), dropout=0.0, input_dropout=dropped)
        for place, layer in enumerate(self):
            if isinstance(layer, nn.BatchNorm1d):
                nn.init.normal_(layer.bias)  # so that the bumps do not all lie on the mean
            elif isinstance(layer, nn.ReLU):
                self[place] = Bump()
