"""The function encoder as PyTorch trains it, and its conversion to the whole numbers that kinsift runs."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from kinsift.kinship.functions.encoder import LARGEST_ACTIVATION
from kinsift.kinship.functions.inputs import BUCKET_BITS, Inputs

_OUTPUTS = 512
_BAG_WIDTH = 96
_HIDDEN = 192
_UNIT = 32  # the whole number that stands for 1
_LARGEST_WEIGHT = 127


class Network(nn.Module):
    def __init__(self, example: Inputs, passes_messages: bool) -> None:
        super().__init__()
        self.passes_messages = passes_messages
        self.bag = nn.EmbeddingBag(1 << BUCKET_BITS, _BAG_WIDTH, mode="sum", include_last_offset=True)
        nn.init.normal_(self.bag.weight, std=0.3)
        self.first = _layer(example.counts.shape[1] + example.callee_counts.shape[1] + _BAG_WIDTH, _HIDDEN)
        self.second = _layer(_HIDDEN, _HIDDEN)
        self.last = _layer(_HIDDEN + _BAG_WIDTH, _OUTPUTS)
        self.last[1].requires_grad_(False)  # outputs stay centred, so that each is a peak about as often

    def forward(self, inputs: Inputs) -> Tensor:
        bounds = torch.from_numpy(inputs.bag.indptr).long()
        bag = self.bag(torch.from_numpy(inputs.bag.indices).long(), bounds) / (bounds.diff()[:, None] + 1).sqrt()
        counts = np.hstack([inputs.counts, inputs.callee_counts * self.passes_messages])
        rows = torch.hstack([torch.from_numpy(counts) / _UNIT, bag])
        for layer in (self.first, self.second):
            rows = nn.functional.hardtanh(layer(rows), 0, LARGEST_ACTIVATION / _UNIT)
        return self.last(torch.hstack([rows, bag]))

    def arrays(self, example: Inputs) -> dict[str, np.ndarray]:
        """What `kinsift.kinship.functions.encoder.Encoder` reads."""
        weights, scale = _rounded(self.bag.weight.detach())
        arrays = {"bag.weights": weights, "bag.scale": scale * _UNIT}
        for name in ("first", "second", "last"):
            folded = nn.utils.fuse_linear_bn_eval(*getattr(self, name).eval())
            weights, scale = _rounded(folded.weight.detach().T)
            arrays |= {f"{name}.weights": weights, f"{name}.scale": scale, f"{name}.bias": folded.bias.detach() * _UNIT}
        if not self.passes_messages:
            start = example.counts.shape[1]
            arrays["first.weights"][start : start + example.callee_counts.shape[1]] = 0
        return {name: array.contiguous().numpy() for name, array in arrays.items()}


def _layer(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs))


def _rounded(weights: Tensor) -> tuple[Tensor, Tensor]:
    """Bytes, and for each column what 1 stands for."""
    scale = weights.abs().amax(0) / _LARGEST_WEIGHT
    return (weights / scale).round().to(torch.int8), scale
