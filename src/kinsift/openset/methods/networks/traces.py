"""A network on traces, which can be pre-trained on unlabelled ones."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, cast

import numpy as np
import torch

from kinsift._util.setting_types import Count, CountOrZero, Positive
from kinsift.errors import SettingError
from kinsift.openset.capabilities import Attends
from kinsift.openset.encoders.decoder import TraceDecoder
from kinsift.openset.encoders.net import Net
from kinsift.openset.encoders.recurrent import RecurrentEncoder
from kinsift.openset.encoders.registry import TRACE_ENCODERS
from kinsift.openset.methods.networks.base import BatchSize
from kinsift.openset.methods.networks.network import Network
from kinsift.openset.numerics.ragged import SPARE_TOKENS, unpack_traces
from kinsift.openset.recognizer import Run, TrainingSet, Vectors
from kinsift.openset.training.next_calls import pretrain


@dataclass(kw_only=True)
class TraceNetwork(Network, Attends):
    """Takes rows from `ragged.pack_traces`. Token `vectors` and pre-training learn from all traces, labelled or not."""

    title = "a network on traces"
    encoders = TRACE_ENCODERS
    flat_encoder_options = ("hidden", "layers", "token_size", "attention", "dropout")

    steps: Count = 300
    batch_size: BatchSize = 32
    learning_rate: Positive = 1e-2
    vectors: Literal["skip-gram", "glove"] | None = None  # starts the tokens' vectors, which are otherwise random
    vector_options: dict[str, Any] = field(default_factory=dict)
    pretrain_steps: CountOrZero | None = None  # by default `steps` given unlabelled traces, and otherwise none

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vector_options and self.vectors is None:
            raise SettingError("vector_options apply only where vectors is skip-gram or glove")

    def default_encoder(self) -> str:
        return "lstm"

    @property
    def embeddings_shrink(self) -> bool:
        return True

    def sample_shape(self, x: Vectors) -> tuple[int, ...]:
        """The number of tokens: padding, those of training, and some that all others share."""
        highest = max(int(trace.max(initial=0)) for trace in unpack_traces(x))
        return (1 + highest + SPARE_TOKENS,)

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        encoder = cast(RecurrentEncoder, net.encoder)
        traces = encoder.traces(data.x)
        if data.unlabelled is not None:
            traces += encoder.traces(data.unlabelled)
        if self.vectors is not None:
            self._start_token_vectors(self.vectors, encoder, traces, run)
        steps = self.pretrain_steps
        if steps is None:
            steps = 0 if data.unlabelled is None else self.steps
        if steps:
            pretrain(TraceDecoder(encoder).to(net.device), traces, steps, run)
        super().train_net(net, data, run)

    def attention(self, x: Vectors) -> list[np.ndarray] | None:
        if self.encoder_arguments["attention"] == "none":
            return None
        encoder = cast(RecurrentEncoder, self.net.encoder)
        with torch.no_grad():
            return [encoder.call_weights(trace).cpu().numpy() for trace in encoder.traces(x)]

    def _start_token_vectors(self, name: str, encoder: RecurrentEncoder, traces: list[np.ndarray], run: Run) -> None:
        from kinsift.openset.embeddings.registry import build_embedding
        from kinsift.openset.embeddings.tokens import standardised

        run.progress("learning token vectors", 0, 0)
        embedding = build_embedding(name, encoder.tokens.embedding_dim, run.seed, self.vector_options).fit(traces)
        table = encoder.tokens.weight.data
        tokens = torch.tensor(embedding.tokens_).long()
        table[tokens] = torch.tensor(standardised(embedding.vectors_)).to(table.device)
