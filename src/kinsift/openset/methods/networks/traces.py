"""A network on traces, which can start from what unlabelled traces teach."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from kinsift._util.checks import chosen, positive
from kinsift.openset.capabilities import Attends
from kinsift.openset.encoders.batches import Batch, Stream
from kinsift.openset.encoders.decoder import TraceDecoder
from kinsift.openset.encoders.net import Net
from kinsift.openset.encoders.recurrent import WINDOW, RecurrentEncoder, windows_of
from kinsift.openset.encoders.registry import build_encoder
from kinsift.openset.methods.networks.network import Network
from kinsift.openset.numerics.ragged import SPARE_TOKENS, unpack_traces
from kinsift.openset.recognizer import HeldOut, Run, TrainingSet, Vectors
from kinsift.openset.training.trainer import Update, adam, one_cycle, train

_PREDICTED = 8  # calls after each window
_PRETRAINING_BATCH = 64


@dataclass(kw_only=True)
class TraceNetwork(Network, Attends):
    """Takes rows from `ragged.pack_traces`. Token `vectors` and pre-training learn from all traces, labelled or not."""

    encoder_settings = ("hidden", "layers", "token_size", "attention", "dropout")

    steps: int = 300
    batch_size: int = 32
    learning_rate: float = 1e-2
    vectors: str | None = None  # "skip-gram" or "glove" starts the tokens' vectors, which are otherwise random
    vector_options: dict[str, Any] = field(default_factory=dict)
    pretrain_steps: int | None = None  # by default as many as `steps` given unlabelled traces, and otherwise none

    n_tokens: int = 0

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        if self.pretrain_steps:
            positive(pretrain_steps=self.pretrain_steps)
        self.n_tokens = 1 + max(int(trace.max(initial=0)) for trace in unpack_traces(data.x)) + SPARE_TOKENS
        return super().fit(data, run)

    def build(self) -> Net:
        encoder = build_encoder(self.encoder or "lstm", (self.n_tokens,), self.dimension, **self.encoder_options)
        return Net(encoder, self.dimension, self.n_classes, None)

    def learn(self, net: Net, data: TrainingSet, run: Run) -> None:
        encoder = cast(RecurrentEncoder, net.encoder)
        traces = [trace for x in (data.x, data.unlabelled) if x is not None for trace in encoder.traces(x)]
        if self.vectors is not None:
            self._start_tokens(encoder, traces, run)
        steps = self.steps * (data.unlabelled is not None) if self.pretrain_steps is None else self.pretrain_steps
        if steps:
            pretrain(TraceDecoder(encoder).to(net.device), traces, steps, run)
        super().learn(net, data, run)

    def attention(self, x: Vectors) -> list[np.ndarray] | None:
        if self.encoder_options.get("attention", "none") == "none":
            return None
        encoder = cast(RecurrentEncoder, self.net.encoder)
        with torch.no_grad():
            return [
                encoder.call_weights(torch.from_numpy(windows_of(trace)).to(self.net.device))[: len(trace)]
                .cpu()
                .numpy()
                for trace in encoder.traces(x)
            ]

    def _start_tokens(self, encoder: RecurrentEncoder, traces: list[np.ndarray], run: Run) -> None:
        from kinsift.openset.embeddings.tokens import TOKEN_EMBEDDINGS, standardised

        run.progress("learning token vectors", 0, 0)
        kind = chosen(TOKEN_EMBEDDINGS, self.vectors, "vectors")
        learned = (
            kind(encoder.tokens.embedding_dim, random_state=run.seed).set_params(**self.vector_options).fit(traces)
        )
        weight = encoder.tokens.weight.data
        weight[torch.tensor(learned.tokens_).long()] = torch.tensor(standardised(learned.vectors_)).to(weight.device)


def pretrain(decoder: TraceDecoder, traces: list[np.ndarray], steps: int, run: Run) -> None:
    """Teach the decoder, and its encoder, which calls follow a window."""

    def loss(batch: Batch) -> Tensor:
        return decoder(*batch.x)

    pairs = _Continuations(traces, decoder.predict.weight.device)
    update = Update(loss, [adam(decoder.parameters(), 1e-2)], largest_gradient=1.0)
    train([update], [Stream(pairs, batch_size=_PRETRAINING_BATCH)], steps, run, task="pre-training", schedule=one_cycle)


class _Continuations:
    """From each trace that is asked for, a window at a random place and the calls after it."""

    def __init__(self, traces: list[np.ndarray], device: torch.device) -> None:
        self._lengths = torch.tensor(list(map(len, traces)))
        self._starts = self._lengths.cumsum(0) - self._lengths
        self._tokens, self._device = torch.from_numpy(np.concatenate([*traces, np.zeros(1, np.int32)])), device

    def __len__(self) -> int:
        return max(len(self._lengths), _PRETRAINING_BATCH)

    def take(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        rows = rows.cpu() % len(self._lengths)
        starts, lengths = self._starts[rows, None], self._lengths[rows, None]
        # A short trace gives up to half of itself to be predicted.
        sizes = (lengths - (lengths // 2).clamp(max=_PREDICTED)).clamp(max=WINDOW)
        first = (torch.rand(len(rows), 1) * (lengths - sizes)).long()
        source, target = first + torch.arange(WINDOW), first + sizes + torch.arange(_PREDICTED)
        places = (starts + source).where(source < first + sizes, -1), (starts + target).where(target < lengths, -1)
        return self._tokens[places[0]].to(self._device), self._tokens[places[1]].to(self._device)
