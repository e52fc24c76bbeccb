"""Pre-training a recurrent encoder by predicting the calls that follow a window."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from kinsift.openset.encoders.batches import Batch, Stream
from kinsift.openset.encoders.decoder import TraceDecoder
from kinsift.openset.recognizer import Run
from kinsift.openset.training.trainer import Update, adam, one_cycle, train

_PREDICTED = 8  # calls after each window
_BATCH_SIZE = 64
_PADDING = -1  # the place of the 0 that follows the last trace


def pretrain(decoder: TraceDecoder, traces: list[np.ndarray], steps: int, run: Run) -> None:
    """Train the decoder and its encoder together."""

    def loss(batch: Batch) -> Tensor:
        return decoder(*batch.x)

    pairs = _Continuations(traces, decoder.encoder.window, decoder.predict.weight.device)
    update = Update(loss, [adam(decoder.parameters(), 1e-2)], largest_gradient=1.0)
    train([update], [Stream(pairs, batch_size=_BATCH_SIZE)], steps, run, task="pre-training", schedule=one_cycle)


class _Continuations:
    """From each trace that is asked for, a window at a random place and the calls after it."""

    def __init__(self, traces: list[np.ndarray], window: int, device: torch.device) -> None:
        self._lengths = torch.tensor(list(map(len, traces)))
        self._starts = self._lengths.cumsum(0) - self._lengths
        self._tokens = torch.from_numpy(np.concatenate([*traces, np.zeros(1, np.int32)]))
        self._window, self._device = window, device

    def __len__(self) -> int:
        return max(len(self._lengths), _BATCH_SIZE)

    def take(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        rows = rows.cpu() % len(self._lengths)
        starts, lengths = self._starts[rows, None], self._lengths[rows, None]
        predicted = (lengths // 2).clamp(max=_PREDICTED)  # a short trace gives up to half of itself
        sizes = (lengths - predicted).clamp(max=self._window)
        first = (torch.rand(len(rows), 1) * (lengths - sizes)).long()
        end = first + sizes
        source = self._calls(starts, first + torch.arange(self._window), end)
        target = self._calls(starts, end + torch.arange(_PREDICTED), lengths)
        return source, target

    def _calls(self, starts: Tensor, places: Tensor, end: Tensor) -> Tensor:
        """The tokens at these places of each trace, and padding from `end` on."""
        return self._tokens[(starts + places).where(places < end, _PADDING)].to(self._device)
