"""Pieces that several encoders share."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from kinsift.errors import InputError


def image_shape(shape: tuple[int, ...], encoder: str) -> tuple[int, int, int]:
    if len(shape) != 3:
        raise InputError(f"{encoder} takes images (channels x height x width), not samples of shape {tuple(shape)}")
    return shape[0], shape[1], shape[2]


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class UnscaledBatchNorm(nn.Module):
    """Batch normalisation with no learned scale, without which ii and MaxF grow without bound."""

    running_mean: Tensor
    running_var: Tensor
    momentum = 0.1
    eps = 1e-5

    def __init__(self, width: int, shift: bool = True) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(width), requires_grad=shift)
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        training = self.training and x.numel() > x.shape[1]
        ones = torch.ones_like(self.shift)
        return nn.functional.batch_norm(
            x, self.running_mean, self.running_var, ones, self.shift, training, self.momentum, self.eps
        )


BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm, UnscaledBatchNorm)


class ChannelScale(nn.Module):
    """Standardises each channel of an image."""

    centre: Tensor
    spread: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels, 1, 1))
        self.register_buffer("spread", torch.ones(channels, 1, 1))

    def fit(self, batches: Iterable[Tensor]) -> None:
        moments = [torch.stack(torch.var_mean(batch, (2, 3), correction=0)) for batch in batches]
        variances, means = torch.cat(moments, 1).double()
        spread = (variances.mean(0) + means.var(0, correction=0)).sqrt()
        self.centre.view(-1).copy_(means.mean(0))
        self.spread.view(-1).copy_(spread.where(spread > 0, 1.0))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.centre) / self.spread
