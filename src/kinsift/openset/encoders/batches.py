"""Feeding samples to a network."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from kinsift.openset.recognizer import Vectors

# A sparse table this small is no larger than a few dense batches of a wide one, and far quicker to draw from.
_DENSIFIED_CELLS = 1 << 22


class Rows(Protocol):
    """Samples from which batches are drawn. A batch may be anything that the encoder takes, ragged or not."""

    def __len__(self) -> int: ...

    def take(self, rows: Tensor) -> Any:
        """`rows` is on the training device, and so is the result."""


class ReadsPackedRows(ABC):
    """An encoder that makes its own batches, from packed traces or graphs."""

    @abstractmethod
    def rows(self, x: Vectors, device: torch.device) -> Rows: ...


class DenseRows:
    """Kept whole on the device. Batches are float32: bytes become 0 to 1, and images are channels-last."""

    def __init__(self, x: np.ndarray, device: torch.device) -> None:
        self._are_bytes = x.dtype == np.uint8 and x.ndim == 4
        x = np.moveaxis(x, 1, -1) if x.ndim == 4 else x
        self._x = torch.from_numpy(np.require(x, np.uint8 if self._are_bytes else np.float32, ["C", "W"])).to(device)

    def __len__(self) -> int:
        return len(self._x)

    def take(self, rows: Tensor) -> Tensor:
        batch = self._x.index_select(0, rows)
        batch = batch / 255 if self._are_bytes else batch
        return batch.permute(0, 3, 1, 2) if batch.ndim == 4 else batch


class SparseRows:
    """Made dense one batch at a time."""

    def __init__(self, x: sparse.csr_array, device: torch.device) -> None:
        self._x, self._device = x, device

    def __len__(self) -> int:
        return self._x.shape[0]

    def take(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self._x[rows.cpu().numpy()].astype(np.float32).toarray()).to(self._device)


def rows_of(x: Vectors, device: torch.device) -> Rows:
    if isinstance(x, np.ndarray):
        return DenseRows(x, device)
    if x.shape[0] * x.shape[1] <= _DENSIFIED_CELLS:
        return DenseRows(x.astype(np.float32).toarray(), device)
    return SparseRows(x, device)


class Batch(NamedTuple):
    x: Any
    y: Tensor  # zeros where the stream has no labels
    rows: Tensor  # which samples these are


@dataclass(frozen=True)
class Stream:
    """Endless batches of one size: shuffled passes over the samples, each without its last few."""

    samples: Rows
    labels: np.ndarray | None = None
    batch_size: int = 256

    def shuffled(self, device: torch.device) -> Iterator[Tensor]:
        size = min(self.batch_size, len(self.samples))
        whole_batches = len(self.samples) // size * size
        # On the CPU, so that every device sees the same batches.
        generator = torch.Generator().manual_seed(int(torch.randint(1 << 62, ())))
        while True:
            passes = [torch.randperm(len(self.samples), generator=generator) for _ in range(16)]
            rows = torch.cat([order[:whole_batches] for order in passes])
            yield from rows.to(device).split(size)
