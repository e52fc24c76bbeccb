"""Sets of tokens as sparse rows.

A token is a column number: a channel, then a hash. Each channel is compared on its own. A token's value says which
unit of the sample, such as a function, it stands in, or is below 256 for none. The tokens of `UNIT_CHANNEL` are the
hashes of whole units, and their values also hold a digest of the units that they call.

Of a very large channel a set keeps the tokens whose hashes lie in the lowest half, quarter and so on of their range.
Each then stands for 2, 4 or more, which its value says too. Two sets are compared at the coarser of their steps.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinsift._util.arrays import distinct, find
from kinsift._util.large_arrays import concatenated, in_parts

CHANNEL_SHIFT = 58
COLUMNS = 1 << 62
UNIT_CHANNEL = 0
IDENTITY_CHANNEL = 15  # one token, a hash of the whole sample; it takes no part in similarities
CHANNELS = IDENTITY_CHANNEL

NO_UNIT = 1
_UNIT_SHIFT, _HALVINGS_SHIFT = 8, 29
_MOST_HALVINGS = 7


class TokenSet(NamedTuple):
    tokens: np.ndarray  # ascending
    values: np.ndarray

    @classmethod
    def of(cls, x: sparse.csr_array, row: int) -> TokenSet:
        return cls(tokens_of(x, row), x.data[x.indptr[row] : x.indptr[row + 1]])

    @property
    def steps(self) -> np.ndarray:
        """For each channel, how many tokens each of its own stands for."""
        steps = np.ones(CHANNELS + 1, np.uint8)
        steps[self.tokens >> CHANNEL_SHIFT] = steps_of(self.values)
        return steps[:CHANNELS]


def token_values(units: np.ndarray, callee_digests: np.ndarray | int = 0, halvings: np.ndarray | int = 0) -> np.ndarray:
    """`units` count from 0, and -1 is none. A digest runs from 1 to 255, and is 0 for a unit that calls nothing."""
    in_unit = np.where(units < 0, NO_UNIT, (units + 1) << _UNIT_SHIFT | callee_digests)
    return (in_unit | np.int64(halvings) << _HALVINGS_SHIFT).astype(np.uint32)


def halved(tokens: np.ndarray, most: int) -> tuple[np.ndarray, int]:
    """A mask that keeps about `most` distinct tokens of one channel or fewer, and how often it halves their range."""
    hashes = tokens & (1 << CHANNEL_SHIFT) - 1
    limits = 1 << CHANNEL_SHIFT - np.arange(_MOST_HALVINGS)
    halvings = int(np.count_nonzero(distinct(hashes).searchsorted(limits) > most)) if len(tokens) > most else 0
    return hashes < 1 << CHANNEL_SHIFT - halvings, halvings


def steps_of(values: np.ndarray) -> np.ndarray:
    """How many tokens each stands for."""
    return 1 << (values.astype(np.int64) >> _HALVINGS_SHIFT)


def channel_steps(x: sparse.csr_array) -> np.ndarray:
    """Channels x rows: the step that all of a channel's tokens have."""
    steps = np.ones((CHANNELS + 1, x.shape[0]), np.uint8)
    for part in in_parts(x.indptr):
        start, end = x.indptr[part.start], x.indptr[part.stop]
        entries = start + np.flatnonzero(x.data[start:end] >= 1 << _HALVINGS_SHIFT)
        rows = x.indptr.searchsorted(entries, "right") - 1
        steps[x.indices[entries] >> CHANNEL_SHIFT, rows] = steps_of(x.data[entries])
    return steps[:CHANNELS]


def units_of(values: np.ndarray) -> np.ndarray:
    return ((values.astype(np.int64) & (1 << _HALVINGS_SHIFT) - 1) >> _UNIT_SHIFT) - 1


def callee_digests_of(values: np.ndarray) -> np.ndarray:
    return np.where(units_of(values) < 0, 0, values & (1 << _UNIT_SHIFT) - 1)


def tokens_of(x: sparse.csr_array, row: int) -> np.ndarray:
    return x.indices[x.indptr[row] : x.indptr[row + 1]].astype(np.int64, copy=False)


def as_rows(columns: list[np.ndarray], values: list[np.ndarray]) -> sparse.csr_array:
    bounds = np.cumsum([0, *map(len, columns)])
    return sparse.csr_array((concatenated(values), concatenated(columns), bounds), shape=(len(columns), COLUMNS))


def with_entries(x: sparse.csr_array, kept: np.ndarray) -> sparse.csr_array:
    """`kept` is a mask over the stored entries."""
    places = np.flatnonzero(kept)
    return sparse.csr_array((x.data[places], x.indices[places], np.searchsorted(places, x.indptr)), x.shape)


def locate(tokens: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `tokens` are in the sorted `among`, and where."""
    places = find(among, tokens)
    found = np.flatnonzero(places >= 0)
    return found, places[found]
