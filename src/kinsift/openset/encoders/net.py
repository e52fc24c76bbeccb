"""An encoder with what surrounds it: input scaling before, normalisation and a linear head after."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from kinsift.errors import InputError
from kinsift.openset.encoders.batches import ReadsPackedRows, Rows, rows_of
from kinsift.openset.encoders.layers import ChannelScale, UnscaledBatchNorm
from kinsift.openset.recognizer import Vectors

_BATCH_CELLS = 1 << 17
_SMALLEST_BATCH, _LARGEST_BATCH = 16, 512


class Net(nn.Module):
    """Calling it gives embeddings, and `head` turns those into logits. Images of a given `shape` are standardised."""

    def __init__(self, encoder: nn.Module, dimension: int, n_classes: int, shape: tuple[int, ...] | None) -> None:
        super().__init__()
        self.scale: nn.Module = ChannelScale(shape[0]) if shape and len(shape) == 3 else nn.Identity()
        self.encoder = encoder
        self.norm: nn.Module = UnscaledBatchNorm(dimension, shift=False)
        self.head: nn.Module = nn.Linear(dimension, n_classes)

    def forward(self, x: Any) -> Tensor:
        return self.norm(self.encoder(self.scale(x)).flatten(1))

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def has_frozen_encoder(self) -> bool:
        return not any(parameter.requires_grad for parameter in self.encoder.parameters())

    def train(self, mode: bool = True) -> Self:
        """The frozen parts of a pretrained encoder keep their statistics, and drop nothing."""
        super().train(mode)
        for module in self.encoder.modules():
            trainable = [parameter.requires_grad for parameter in module.parameters()]
            if trainable and not any(trainable):
                module.eval()
        return self

    def without_encoder(self) -> Net:
        """The layers after the encoder, shared with this net."""
        rest = copy.copy(self)
        rest._modules = self._modules | {"scale": nn.Identity(), "encoder": nn.Identity()}
        return rest

    def encoded(self, x: Vectors) -> np.ndarray:
        """The encoder's own output, before it is normalised."""
        return self.evaluate(x, lambda batch: (self.encoder(self.scale(batch)).flatten(1),))[0]

    def placed(self, device: torch.device) -> Self:
        for parameter in self.to(device).parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.to(memory_format=torch.channels_last)
        return self

    def load_matching(self, weights: dict[str, np.ndarray]) -> None:
        """Take over those weights whose names and shapes fit."""
        for name, tensor in self.state_dict().items():
            if name in weights and weights[name].shape == tensor.shape:
                tensor.copy_(torch.tensor(weights[name]))

    def rows(self, x: Vectors) -> Rows:
        """`x` in the form from which the encoder's batches are drawn."""
        if isinstance(self.encoder, ReadsPackedRows):
            return self.encoder.rows(x, self.device)
        return rows_of(x, self.device)

    def batches(self, x: Vectors) -> Iterator[Any]:
        """All of `x` in order, in batches that fit the CPU's cache."""
        size = min(max(_BATCH_CELLS // math.prod(x.shape[1:]), _SMALLEST_BATCH), _LARGEST_BATCH)
        size *= 16 if self.device.type == "cuda" else 1
        return map(self.rows(x).take, torch.arange(x.shape[0], device=self.device).split(size))

    def fit_scale(self, x: Vectors) -> None:
        if isinstance(self.scale, ChannelScale):
            self.scale.fit(self.batches(x))

    def evaluate(self, x: Vectors, function: Callable[[Any], tuple[Tensor, ...]] | None = None) -> list[np.ndarray]:
        """What `function` gives for each batch, joined: by default the embeddings and the logits."""
        # Without TF32, whose rounding would depend on the batch.
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            results = list(map(function or self._embeddings_and_logits, self.batches(x)))
        return [torch.cat(parts).detach().cpu().numpy() for parts in zip(*results, strict=True)]

    def _embeddings_and_logits(self, batch: Any) -> tuple[Tensor, Tensor]:
        embeddings = self(batch)
        return embeddings, self.head(embeddings)

    @staticmethod
    def width_of(encoder: nn.Module, x: Vectors) -> int:
        """The size of a user's encoder's output. This moves it to the CPU and fills in its lazy layers."""
        try:
            return Net(encoder, 1, 1, None).cpu().eval().encoded(x).shape[1]
        except (RuntimeError, TypeError, AttributeError) as error:
            raise InputError(
                f"the encoder must turn a float32 batch of shape {('N', *x.shape[1:])} into one tensor: {error}"
            ) from error
