"""Programs' tokens as sparse rows.

A token is a column number: a channel, then a hash. Each channel is compared on its own. A token's value says which
function it stands in, if any, and holds a note of one byte: its standing (`kinship.standing`). The tokens of
`FUNCTION_CHANNEL` are the hashes of whole functions, and their note is a digest of the functions that they call.

Of a very large channel a set keeps the tokens whose hashes lie in the lowest half, quarter and so on of their range.
Each then stands for 2, 4 or more, which its value says too. Two sets are compared at the coarser of their steps.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinsift._util.arrays import distinct, find
from kinsift._util.large_arrays import concatenated, in_parts
from kinsift._util.layered_rows import layers_of

CHANNEL_SHIFT = 56
MOST_CHANNELS = 120  # the numbers from here on are for tokens that take no part in similarities
FUNCTION_CHANNEL = 0
PACKAGE_CHANNEL = 120  # namespaces, in the knowledge of common code
UNREAD_CHANNEL = 125  # marks of data that looks random, one for about each kilobyte
IDENTITY_CHANNEL = 126  # one token, the last of its row: a hash of the whole sample
COLUMNS = IDENTITY_CHANNEL + 1 << CHANNEL_SHIFT

NO_FUNCTION = 1
_FUNCTION_SHIFT, _HALVINGS_SHIFT = 8, 29
_MOST_HALVINGS = 7


class TokenSet(NamedTuple):
    tokens: np.ndarray  # ascending
    values: np.ndarray

    @classmethod
    def of(cls, x: sparse.csr_array, row: int) -> TokenSet:
        if layers := layers_of(x):
            values, tokens = layers.row(row)
        else:
            entries = slice(x.indptr[row], x.indptr[row + 1])
            values, tokens = x.data[entries], x.indices[entries]
        return cls(tokens.astype(np.int64, copy=False), values)

    def in_channel(self, channel: int) -> TokenSet:
        start, end = self.tokens.searchsorted([channel << CHANNEL_SHIFT, channel + 1 << CHANNEL_SHIFT])
        return TokenSet(self.tokens[start:end], self.values[start:end])

    def steps(self, channel_count: int) -> np.ndarray:
        """For each channel, how many tokens each of its own stands for."""
        steps = np.ones(channel_count + 1, np.uint8)
        steps[slots_of(self.tokens, channel_count)] = steps_of(self.values)
        return steps[:channel_count]


def as_tokens(hashes: np.ndarray, channel: int) -> np.ndarray:
    return (hashes >> np.uint64(64 - CHANNEL_SHIFT)).astype(np.int64) | channel << CHANNEL_SHIFT


def slots_of(tokens: np.ndarray, channel_count: int) -> np.ndarray:
    """Places in an array that has one for each channel, and a last one for the tokens that take no part."""
    return np.minimum(tokens >> CHANNEL_SHIFT, channel_count)


def token_values(functions: np.ndarray, notes: np.ndarray | int = 0, halvings: np.ndarray | int = 0) -> np.ndarray:
    """`functions` count from 0, and -1 is none. A note runs from 1 to 255, and 0 is none."""
    placed = np.maximum((functions + 1) << _FUNCTION_SHIFT | notes, NO_FUNCTION)  # a sparse row holds no zeros
    return (placed | np.int64(halvings) << _HALVINGS_SHIFT).astype(np.uint32)


def halved(tokens: np.ndarray, most: int) -> tuple[np.ndarray, int]:
    """A mask that keeps about `most` distinct tokens of one channel or fewer, and how often it halves their range."""
    hashes = tokens & (1 << CHANNEL_SHIFT) - 1
    limits = 1 << CHANNEL_SHIFT - np.arange(_MOST_HALVINGS)
    halvings = int(np.count_nonzero(distinct(hashes).searchsorted(limits) > most)) if len(tokens) > most else 0
    return hashes < 1 << CHANNEL_SHIFT - halvings, halvings


def steps_of(values: np.ndarray) -> np.ndarray:
    """How many tokens each stands for."""
    return 1 << (values.astype(np.int64) >> _HALVINGS_SHIFT)


def channel_steps(x: sparse.csr_array, channel_count: int) -> np.ndarray:
    """Channels x rows: the step that all of a channel's tokens have."""
    steps = np.ones((channel_count + 1, x.shape[0]), np.uint8)
    for part in in_parts(x.indptr):
        start, end = x.indptr[part.start], x.indptr[part.stop]
        entries = start + np.flatnonzero(x.data[start:end] >= 1 << _HALVINGS_SHIFT)
        rows = x.indptr.searchsorted(entries, "right") - 1
        steps[slots_of(x.indices[entries], channel_count), rows] = steps_of(x.data[entries])
    return steps[:channel_count]


def functions_of(values: np.ndarray) -> np.ndarray:
    return ((values.astype(np.int64) & (1 << _HALVINGS_SHIFT) - 1) >> _FUNCTION_SHIFT) - 1


def notes_of(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int64) & (1 << _FUNCTION_SHIFT) - 1


def tokens_of(x: sparse.csr_array, row: int) -> np.ndarray:
    return TokenSet.of(x, row).tokens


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
