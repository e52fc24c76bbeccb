"""Sets of tokens as sparse rows.

A token is a column number: a channel, then a hash. Each channel is compared on its own. A token's value says which
unit of the sample, such as a function, it stands in, or is below 256 for none. The tokens of `UNIT_CHANNEL` are the
hashes of whole units, and their values also hold a digest of the units that they call.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinsift._util.arrays import find

CHANNEL_SHIFT = 58
COLUMNS = 1 << 62
UNIT_CHANNEL = 0
IDENTITY_CHANNEL = 15  # one token, a hash of the whole sample; it takes no part in similarities
CHANNELS = IDENTITY_CHANNEL

NO_UNIT = 1
_UNIT_SHIFT = 8


class TokenSet(NamedTuple):
    tokens: np.ndarray  # ascending
    values: np.ndarray

    @classmethod
    def of(cls, x: sparse.csr_array, row: int) -> TokenSet:
        return cls(tokens_of(x, row), x.data[x.indptr[row] : x.indptr[row + 1]])


def token_values(units: np.ndarray, callee_digests: np.ndarray | int = 0) -> np.ndarray:
    """`units` count from 0, and -1 is none. A digest runs from 1 to 255, and is 0 for a unit that calls nothing."""
    return np.where(units < 0, NO_UNIT, (units + 1) << _UNIT_SHIFT | callee_digests).astype(np.uint32)


def units_of(values: np.ndarray) -> np.ndarray:
    return (values.astype(np.int64) >> _UNIT_SHIFT) - 1


def callee_digests_of(values: np.ndarray) -> np.ndarray:
    return np.where(units_of(values) < 0, 0, values & (1 << _UNIT_SHIFT) - 1)


def tokens_of(x: sparse.csr_array, row: int) -> np.ndarray:
    return x.indices[x.indptr[row] : x.indptr[row + 1]].astype(np.int64, copy=False)


def as_rows(columns: list[np.ndarray], values: list[np.ndarray]) -> sparse.csr_array:
    bounds = np.cumsum([0, *map(len, columns)])
    return sparse.csr_array((np.concatenate(values), np.concatenate(columns), bounds), shape=(len(columns), COLUMNS))


def with_entries(x: sparse.csr_array, kept: np.ndarray) -> sparse.csr_array:
    """`kept` is a mask over the stored entries."""
    places = np.flatnonzero(kept)
    return sparse.csr_array((x.data[places], x.indices[places], np.searchsorted(places, x.indptr)), x.shape)


def locate(tokens: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `tokens` are in the sorted `among`, and where."""
    places = find(among, tokens)
    found = np.flatnonzero(places >= 0)
    return found, places[found]
