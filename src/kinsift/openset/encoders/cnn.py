"""Convolutional networks that are quick on a CPU."""

from __future__ import annotations

import math

from torch import Tensor, nn

from kinsift._util.setting_types import (
    Count,
    Share,
    checked,
)
from kinsift.openset.encoders.layers import convolution, image_shape


class FastCNN(nn.Sequential):
    """Five convolutions, three of them strided, and a dense layer that sees where things are.

    It maps N x C x H x W images to N x `dimension`.

    Parameters
    ----------
    shape : of one image, as (C, H, W).
    dimension : the size of the embedding.
    width : the channels of the first convolution. The last has four times as many.
    dropout : the share of the dense layer's inputs that training drops.
    largest_side : a larger image is first reduced to this many pixels by thin, strided layers.
    """

    @checked
    def __init__(
        self,
        shape: tuple[int, ...],
        dimension: Count = 64,
        width: Count = 16,
        dropout: Share = 0.0,
        *,
        largest_side: Count = 40,
    ) -> None:
        stem, (channels, rows, columns) = _shrinking(image_shape(shape, "the cnn encoder"), largest_side)
        last_map_cells = math.ceil(rows / 8) * math.ceil(columns / 8)
        super().__init__(
            *stem,
            convolution(channels, width, 2),
            convolution(width, 2 * width, 2),
            convolution(2 * width, 2 * width),
            convolution(2 * width, 4 * width, 2),
            convolution(4 * width, 4 * width),
            nn.Flatten(),
            nn.Dropout(dropout),
            nn.Linear(4 * width * last_map_cells, dimension),
        )


class PooledCNN(nn.Module):
    """Six convolutions, three of them max-pooled. Each feature is its channel's largest value anywhere.

    It maps N x C x H x W images to N x `dimension`.

    Parameters
    ----------
    shape : of one image, as (C, H, W).
    dimension : the size of the embedding, which is the last convolution's number of channels.
    width : the channels of the first convolution.
    largest_side : a larger image is first reduced to this many pixels by thin, strided layers.
    """

    @checked
    def __init__(
        self, shape: tuple[int, ...], dimension: Count = 192, width: Count = 24, *, largest_side: Count = 40
    ) -> None:
        super().__init__()
        stem, (channels, _, _) = _shrinking(image_shape(shape, "the pooled-cnn encoder"), largest_side)
        self.body = nn.Sequential(
            *stem,
            _pooled(channels, width),
            _pooled(width, 2 * width),
            convolution(2 * width, 2 * width),
            _pooled(2 * width, 4 * width),
            convolution(4 * width, 4 * width),
            convolution(4 * width, dimension),
        )

    def forward(self, x: Tensor) -> Tensor:
        maps = self.body(x)
        return nn.functional.max_pool2d(maps, maps.shape[2:]).flatten(1)


def _pooled(inputs: int, outputs: int) -> nn.Sequential:
    return convolution(inputs, outputs).insert(1, nn.MaxPool2d(2, ceil_mode=True))


def _shrinking(shape: tuple[int, int, int], largest_side: int) -> tuple[list[nn.Module], tuple[int, int, int]]:
    """Thin strided layers that bring a large image down to the size that the rest is made for, and that size."""
    layers: list[nn.Module] = []
    while max(shape[1:]) > largest_side:
        channels = 16 if layers else 8
        layers.append(convolution(shape[0], channels, 2))
        shape = channels, (shape[1] + 1) // 2, (shape[2] + 1) // 2
    return layers, shape
