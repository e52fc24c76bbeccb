"""The MMF paper's networks, up to the embedding's batch normalisation.

As in the authors' code, weights start Glorot-uniform and batch normalisation learns a shift but no scale.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from kinsift._util.setting_types import (
    Count,
    Share,
    checked,
)
from kinsift.errors import SettingError
from kinsift.openset.encoders.layers import UnscaledBatchNorm, image_shape
from kinsift.openset.encoders.pooled_convolution import PooledConvolution


class PaperMLP(nn.Sequential):
    """The network for Android Genome of Jia and Chan, "MMF: A loss extension for feature learning in open set
    recognition", 2021. It maps N x `shape` samples to N x `dimension`.

    Parameters
    ----------
    shape : of one sample, which is flattened.
    dimension : the size of the embedding.
    hidden : the width of each hidden layer.
    dropout : 1 minus the paper's keep probability.
    """

    @checked
    def __init__(
        self, shape: tuple[int, ...], dimension: Count = 6, hidden: Sequence[Count] = (64,), dropout: Share = 0.1
    ) -> None:
        widths = [math.prod(shape), *hidden]
        super().__init__(nn.Flatten())
        for inputs, outputs in pairwise(widths):
            self.extend([_linear(inputs, outputs), UnscaledBatchNorm(outputs), nn.ReLU(), nn.Dropout(dropout)])
        self.append(_linear(widths[-1], dimension))


class PaperCNN(nn.Sequential):
    """The same paper's network for MNIST and CIFAR-10 and, with `hidden=(256,), dropout=0.1`, for call-graph matrices.

    It maps N x C x H x W images, which gain 2 pixels on each side, to N x `dimension`.

    Parameters
    ----------
    shape : of one image, as (C, H, W).
    dimension : the size of the embedding.
    channels : of each 4 x 4 convolution, which is followed by max-pooling.
    hidden : the width of each dense layer.
    dropout : 1 minus the paper's keep probability.
    first_stride : of the first convolution. 2 departs from the paper to save three quarters of the work.
    """

    @checked
    def __init__(
        self,
        shape: tuple[int, ...],
        dimension: Count = 6,
        channels: Sequence[Count] = (32, 64),
        hidden: Sequence[Count] = (256, 128),
        dropout: Share = 0.8,
        first_stride: Count = 1,
    ) -> None:
        if not channels:
            raise SettingError("channels must list at least one convolution")
        inputs, rows, columns = image_shape(shape, "the paper-cnn encoder")
        super().__init__(nn.ZeroPad2d(2))
        for layer, (before, after) in enumerate(pairwise([inputs, *channels])):
            self.append(PooledConvolution(before, after, 1 if layer else first_stride))
        shrink = first_stride * 2 ** len(channels)
        size = (channels[-1], math.ceil((rows + 4) / shrink), math.ceil((columns + 4) / shrink))
        self.append(PaperMLP(size, dimension, hidden, dropout))


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.xavier_uniform_(layer.weight)
    return layer
