"""Traces to packed token numbers, for the recurrent encoders."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    Count,
    check_settings,
)
from kinsift.features.featurizer import Featurizer, each_sample
from kinsift.features.hashing import combine
from kinsift.features.sequences import checked_traces, token_hashes
from kinsift.features.token_columns import Bag, TokenColumns
from kinsift.openset.numerics.ragged import SPARE_TOKENS, pack_traces

MOST_TOKENS = 4096


@dataclass
class TraceTokens(Featurizer):
    """Numbers each call. Traces are mostly loops, so only `novel_calls` are kept unless `keep_loops` is set."""

    keep_loops: bool = False
    run_length: Count = 3
    repeat_base: Count = 16

    vocabulary: TokenColumns | None = learned()

    def __post_init__(self) -> None:
        check_settings(self)

    def fit(self, samples: Any) -> Self:
        bags = (Bag.of(token_hashes(trace)) for trace in checked_traces(samples))
        self.vocabulary = TokenColumns.of(bags, MOST_TOKENS, SPARE_TOKENS)
        return self

    def transform(self, samples: Any) -> sparse.csr_array:
        return pack_traces(each_sample(self._numbered, checked_traces(samples)))

    def steps_kept(self, trace: Any) -> np.ndarray:
        return self._kept(token_hashes(trace))

    def _kept(self, hashes: np.ndarray) -> np.ndarray:
        return np.arange(len(hashes)) if self.keep_loops else novel_calls(hashes, self.run_length, self.repeat_base)

    def _numbered(self, trace: Any) -> np.ndarray:
        assert self.vocabulary is not None, "fit comes first"
        hashes = token_hashes(trace)
        return 1 + self.vocabulary.columns(hashes[self._kept(hashes)])


def novel_calls(tokens: np.ndarray, run_length: int, base: int) -> np.ndarray:
    """The places of the calls in a run that occurs for the n-th time, where n is a power of `base`.

    Every distinct run survives, and so does the order of magnitude of its count.
    """
    if len(tokens) <= run_length:
        return np.arange(len(tokens))
    runs = combine(*np.lib.stride_tricks.sliding_window_view(tokens, run_length).T)
    order = np.argsort(runs, kind="stable")
    occurrence = 1 + np.arange(len(runs)) - np.searchsorted(runs[order], runs[order])
    starts = order[np.isin(occurrence, base ** np.arange(8))]
    return np.unique(starts[:, None] + np.arange(run_length))
