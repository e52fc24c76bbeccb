"""Traces to packed token numbers, for the recurrent encoders."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from kinsift.features.featurizer import Featurizer
from kinsift.features.hashing import combine
from kinsift.features.sequences import checked_traces, token_hashes
from kinsift.features.token_columns import Bag, TokenColumns
from kinsift.openset.numerics.ragged import SPARE_TOKENS, pack_traces

if TYPE_CHECKING:
    from kinsift.model.model import Model

MOST_TOKENS = 4096
_RUN = 3


@dataclass
class TraceTokens(Featurizer):
    """Numbers each call. Traces are mostly loops, so only `novel_calls` are kept unless `keep_loops` is set."""

    keep_loops: bool = False
    vocabulary: TokenColumns | None = field(default=None, repr=False)

    def fit(self, samples: Any) -> Self:
        bags = (Bag.of(token_hashes(trace)) for trace in checked_traces(samples))
        self.vocabulary = TokenColumns.of(bags, MOST_TOKENS, SPARE_TOKENS)
        return self

    def transform(self, samples: Any) -> sparse.csr_array:
        return pack_traces(self.numbered(trace)[0] for trace in checked_traces(samples))

    def numbered(self, trace: Any) -> tuple[np.ndarray, np.ndarray]:
        """The token numbers of the calls that are kept, and their places in the trace."""
        assert self.vocabulary is not None, "fit comes first"
        hashes = token_hashes(trace)
        kept = np.arange(len(hashes)) if self.keep_loops else novel_calls(hashes)
        return 1 + self.vocabulary.columns(hashes[kept]), kept


def novel_calls(tokens: np.ndarray) -> np.ndarray:
    """The places of the calls in a run of three that occurs for the 1st, 16th, 256th... time.

    Every run of three survives, and so does the order of magnitude of its count.
    """
    if len(tokens) <= _RUN:
        return np.arange(len(tokens))
    runs = combine(*np.lib.stride_tricks.sliding_window_view(tokens, _RUN).T)
    order = np.argsort(runs, kind="stable")
    occurrence = 1 + np.arange(len(runs)) - np.searchsorted(runs[order], runs[order])
    starts = order[np.isin(occurrence, 16 ** np.arange(8))]
    return np.unique(starts[:, None] + np.arange(_RUN))


def call_weights(model: Model, trace: Any) -> np.ndarray | None:
    """The attention on each call of `trace`, summing to 1, or None if the model has no attention."""
    recognizer: Any = model.recognizer
    if not isinstance(model.featurizer, TraceTokens) or not recognizer.attends:
        return None
    numbers, kept = model.featurizer.numbered(checked_traces([trace])[0])
    weights = np.zeros(len(trace))
    weights[kept] = recognizer.call_weights(pack_traces([numbers]))[0]
    return weights
