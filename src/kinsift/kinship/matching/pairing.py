"""Which function of a known program stands for which of a sample's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinsift.kinship.token_sets import CHANNEL_SHIFT, FUNCTION_CHANNEL, locate


class Counterpart(NamedTuple):
    address: int
    is_identical: bool


def counterparts(
    tokens: np.ndarray, functions: np.ndarray, landmarks: sparse.csr_array, weigh: Callable[[np.ndarray], np.ndarray]
) -> dict[int, Counterpart]:
    """For each function of the sample, the known one that shares most with it.

    `tokens` and `functions` are the sample's distinct (token, function) pairs. `landmarks` is the known program's row.
    """
    _, token_numbers, repeats = np.unique(tokens, return_inverse=True, return_counts=True)
    hits, places = locate(tokens, landmarks.indices)
    pairs = list(zip(functions[hits].tolist(), landmarks.data[places].tolist(), strict=True))
    # A token that several functions hold shares its vote among them.
    strengths = weigh(tokens[hits]) / repeats[token_numbers[hits]]
    votes: dict[tuple[int, int], float] = defaultdict(float)
    for pair, strength in zip(pairs, strengths, strict=True):
        votes[pair] += strength

    found = {}
    for function, address in sorted(votes, key=votes.__getitem__):
        if votes[function, address] > 1:  # one rare landmark is a coincidence often enough
            found[function] = Counterpart(address, is_identical=False)
    for hit in np.flatnonzero(tokens[hits] >> CHANNEL_SHIFT == FUNCTION_CHANNEL):
        function, address = pairs[hit]
        found[function] = Counterpart(address, is_identical=True)
    return found
