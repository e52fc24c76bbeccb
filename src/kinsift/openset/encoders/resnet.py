"""A residual network for small images (He et al. 2016)."""

from __future__ import annotations

from torch import Tensor, nn

from kinsift._util.setting_types import (
    Count,
    checked,
)
from kinsift.openset.encoders.layers import convolution, image_shape


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branch = convolution(inputs, outputs, stride) + convolution(outputs, outputs)[:-1]
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1 or inputs != outputs:
            self.shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.shortcut(x)).relu_()


class ResNet(nn.Module):
    """Stages of basic residual blocks, each stage half the size and twice the width of the last.

    It maps N x C x H x W images to N x `dimension`. The default is ResNet-8, `blocks=3` is ResNet-20, and
    `width=64, blocks=2, stages=4` is ResNet-18 (He et al., "Deep residual learning for image recognition", 2016).

    Parameters
    ----------
    shape : of one image, as (C, H, W).
    dimension : the size of the embedding.
    width : the channels of the first stage.
    blocks : in each stage.
    stages : their number.
    """

    @checked
    def __init__(
        self, shape: tuple[int, ...], dimension: Count = 64, width: Count = 16, blocks: Count = 1, stages: Count = 3
    ) -> None:
        super().__init__()
        channels = image_shape(shape, "the resnet encoder")[0]
        self.body = convolution(channels, width)
        inputs = width
        for stage in range(stages):
            outputs = width * 2**stage
            for block in range(blocks):
                halves = stage > 0 and block == 0
                self.body.append(_Residual(inputs, outputs, stride=2 if halves else 1))
                inputs = outputs
        self.project = nn.Linear(inputs, dimension)

    def forward(self, x: Tensor) -> Tensor:
        return self.project(self.body(x).mean((2, 3)))
