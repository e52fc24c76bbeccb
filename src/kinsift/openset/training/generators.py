"""Generators and discriminators: a DCGAN (Radford et al. 2016) for images and a dense GAN for vectors.

They make feature vectors and benchmark images, which are used in training and then dropped.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus
from torch.optim import Optimizer

from kinsift.openset.encoders.net import Net
from kinsift.openset.recognizer import Vectors
from kinsift.openset.training.trainer import adam

LATENT = 32
_HIDDEN, _CHANNELS, _SMALLEST_SIDE = 128, 16, 8


class Generator(nn.Module):
    """Codes to samples. Each value stays within the range that it has in `x`, and starts near its mean there."""

    def __init__(self, net: Net, x: Vectors, code: int = LATENT) -> None:
        super().__init__()
        self.shape = tuple(x.shape[1:])
        lows, highs, totals = [], [], []
        for batch in net.batches(x):
            lows.append(batch.amin(0))
            highs.append(batch.amax(0))
            totals.append(batch.sum(0))
        self.low = torch.stack(lows).amin(0)
        self.span = torch.stack(highs).amax(0) - self.low
        mean = torch.stack(totals).sum(0) / x.shape[0]
        self.start = ((mean - self.low) / self.span.clamp(min=1e-12)).logit(0.01)
        self.layers = (_upward_convolutions if len(self.shape) == 3 else _upward_dense)(code, self.shape)
        _place(self, net)

    def forward(self, code: Tensor) -> Tensor:
        cropped = self.layers(code)[(slice(None), *map(slice, self.shape))]
        return self.low + self.span * (cropped + self.start).sigmoid()

    def sample(self, count: int = 512) -> np.ndarray:
        with torch.no_grad():
            return self(noise(count, self.low.device)).cpu().numpy()


class Discriminator(nn.Module):
    """Samples to one number, or with more `outputs` to a code. It sees them scaled as the net does.

    A class's code enters by projection (Miyato and Koyama 2018). Without batch normalisation, real and generated
    samples can pass separately, and a gradient penalty is sound.
    """

    def __init__(self, net: Net, shape: tuple[int, ...], outputs: int = 1, classes: int = 0) -> None:
        super().__init__()
        self.layers = nn.Sequential(net.scale)
        width = shape[0]
        if len(shape) == 3:
            halvings = _halvings(shape)
            for stage in range(halvings):
                self.layers.extend([nn.Conv2d(width, _channels(stage), 3, 2, 1), nn.LeakyReLU(0.2)])
                width = _channels(stage)
            width *= math.prod(_halved(shape, halvings))
        self.layers.extend([nn.Flatten(), nn.Linear(width, _HIDDEN), nn.LeakyReLU(0.2)])
        self.last = nn.Linear(_HIDDEN, outputs)
        self.projection = nn.Linear(classes, _HIDDEN, bias=False) if classes else None
        _place(self, net)

    def forward(self, x: Tensor, classes: Tensor | None = None) -> Tensor:
        hidden = self.layers(x)
        if self.projection is None:
            return self.last(hidden)
        return self.last(hidden) + (hidden * self.projection(classes)).sum(1, keepdim=True)


def noise(count: int, device: torch.device) -> Tensor:
    return torch.randn(count, LATENT, device=device)


def gan_adam(parameters: Iterable[Tensor], learning_rate: float = 2e-3) -> Optimizer:
    return adam(parameters, learning_rate, betas=(0.5, 0.999))


def discriminator_loss(real: Tensor, fake: Tensor) -> Tensor:
    return softplus(-real).mean() + softplus(fake).mean()


def generator_loss(fake: Tensor) -> Tensor:
    """The non-saturating form, -log D(G(z))."""
    return softplus(-fake).mean()


def _place(module: nn.Module, net: Net) -> None:
    for parameter in module.to(net.device).parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)


def _channels(stage: int) -> int:
    return _CHANNELS * 2 ** min(stage, 3)


def _halvings(shape: tuple[int, ...]) -> int:
    return max(1, math.ceil(math.log2(max(shape[1:]) / _SMALLEST_SIDE)))


def _halved(shape: tuple[int, ...], times: int) -> tuple[int, ...]:
    return tuple(math.ceil(side / 2**times) for side in shape[1:])


def _upward_dense(code: int, shape: tuple[int, ...]) -> nn.Module:
    layers = nn.Sequential()
    for inputs in (code, _HIDDEN):
        layers.extend([nn.Linear(inputs, _HIDDEN, bias=False), nn.BatchNorm1d(_HIDDEN), nn.ReLU()])
    return layers.append(nn.Linear(_HIDDEN, shape[0]))


def _upward_convolutions(code: int, shape: tuple[int, ...]) -> nn.Module:
    halvings = _halvings(shape)
    widths = [_channels(stage) for stage in reversed(range(halvings))]
    first = (widths[0], *_halved(shape, halvings))
    layers = nn.Sequential(nn.Linear(code, math.prod(first), bias=False), nn.Unflatten(1, first))
    for inputs, outputs in zip(widths, [*widths[1:], shape[0]], strict=True):
        layers.extend([nn.BatchNorm2d(inputs), nn.ReLU(), nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)])
    return layers
