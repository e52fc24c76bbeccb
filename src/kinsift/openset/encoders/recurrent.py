"""Recurrent networks for traces of any length."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kinsift._util.setting_types import (
    Count,
    Share,
    checked,
)
from kinsift.openset.encoders.attention import AttentionName, build_attention
from kinsift.openset.encoders.batches import ReadsPackedRows
from kinsift.openset.numerics.ragged import unpack_traces
from kinsift.openset.recognizer import Vectors

_WINDOWS_AT_ONCE = 1024
_MOST_TRAINING_WINDOWS = 64  # of one trace in one batch


class Windows(NamedTuple):
    tokens: Tensor  # windows x their length, padded with 0
    sizes: list[int]  # the number of windows of each trace; those of one trace follow one another


class Summary(NamedTuple):
    """Of each window."""

    highest: Tensor
    attended: Tensor
    scores: Tensor  # the log weight of each call


def windows_of(trace: np.ndarray, length: int) -> Tensor:
    """An empty trace has one window, all padding."""
    padding = -len(trace) % length if len(trace) else length
    return torch.from_numpy(np.pad(trace, (0, padding)).reshape(-1, length))


def presence(tokens: Tensor) -> Tensor:
    """Which steps are calls. The first always counts, so that an empty trace has a state."""
    return (tokens > 0) | (torch.arange(tokens.shape[1], device=tokens.device) == 0)


class RecurrentEncoder(nn.Module, ReadsPackedRows):
    """Reads a trace in windows, each from a fresh state, so that memory does not grow with the states of a long one.

    A trace is summed up by each unit's mean and highest value. With `attention`, a learned query weighs the calls
    and that mean is the whole summary, so that the weights tell what the answer rests on.
    `shape` is the number of distinct tokens, padding included.
    """

    cell: type[nn.LSTM | nn.GRU]

    @checked
    def __init__(
        self,
        shape: tuple[int, ...],
        dimension: Count = 64,
        hidden: Count = 64,
        layers: Count = 1,
        token_size: Count = 32,
        attention: AttentionName = "none",
        dropout: Share = 0.1,
        *,
        window: Count = 32,
        local_reach: Count = 8,
    ) -> None:
        super().__init__()
        self.window = window
        self.tokens = nn.Embedding(shape[0], token_size)
        self.rnn = self.cell(token_size, hidden, layers, batch_first=True)
        self.attention = build_attention(attention, hidden, local_reach)
        self.query = nn.Parameter(torch.zeros(1, hidden))
        self._width = 2 * hidden if attention == "none" else hidden
        self.project = nn.Sequential(
            nn.BatchNorm1d(self._width), nn.Dropout(dropout), nn.Linear(self._width, dimension)
        )

    def states(self, tokens: Tensor) -> Tensor:
        return self.rnn(self.tokens(tokens))[0]

    def forward(self, batch: Windows) -> Tensor:
        by_trace = (part.split(batch.sizes) for part in self._read(batch.tokens))
        pooled = []
        for highest, attended, scores in zip(*by_trace, strict=True):
            window_weights = scores.logsumexp(1).softmax(0)
            pooled.append(torch.cat([window_weights @ attended, highest.amax(0)]))
        return self.project(torch.stack(pooled)[:, : self._width])

    def call_weights(self, trace: np.ndarray) -> Tensor:
        """The attention on each call of one trace."""
        windows = windows_of(trace, self.window).to(self.query.device)
        return self._read(windows).scores.flatten().softmax(0)[: len(trace)]

    def traces(self, x: Vectors) -> list[np.ndarray]:
        """From packed rows. Token numbers past this encoder's last start over."""
        return [(trace - 1) % (self.tokens.num_embeddings - 1) + 1 for trace in unpack_traces(x)]

    def rows(self, x: Vectors, device: torch.device) -> TraceRows:
        windows = [windows_of(trace, self.window) for trace in self.traces(x)]
        return TraceRows(windows, device, _MOST_TRAINING_WINDOWS if self.training else None)

    def _read(self, windows: Tensor) -> Summary:
        blocks = map(self._summary, windows.split(_WINDOWS_AT_ONCE))
        return Summary(*map(torch.cat, zip(*blocks, strict=True)))

    def _summary(self, tokens: Tensor) -> Summary:
        states, present = self.states(tokens), presence(tokens)
        scores = self.attention(self.query.expand(len(tokens), -1), self.attention.keys(states), present)
        highest = states.masked_fill(~present[..., None], -1).max(1).values  # states lie above -1
        return Summary(highest, (scores.softmax(1)[:, None] @ states)[:, 0], scores)


class LSTMEncoder(RecurrentEncoder):
    cell = nn.LSTM


class GRUEncoder(RecurrentEncoder):
    cell = nn.GRU


class TraceRows:
    """A trace of more than `most` windows gives a random choice of them."""

    def __init__(self, traces: list[Tensor], device: torch.device, most: int | None) -> None:
        self._traces = traces
        self._device, self._most = device, most

    def __len__(self) -> int:
        return len(self._traces)

    def take(self, rows: Tensor) -> Windows:
        traces = [self._traces[row] for row in rows.tolist()]
        if most := self._most:
            traces = [trace[torch.randperm(len(trace))[:most]] if len(trace) > most else trace for trace in traces]
        return Windows(torch.cat(traces).to(self._device), [len(trace) for trace in traces])
