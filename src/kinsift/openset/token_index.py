"""An inverted index of token sets, which finds neighbours while discounting what many classes share.

A set is a sparse row. Its columns come in channels of `2 ** CHANNEL_SHIFT`, and each channel has its own

    overlap = the share of the reference's weight that the query holds, lowered if the query weighs more

A row's values are emphases: they share out the weight among those of its tokens that no other class holds.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

CHANNEL_SHIFT = 58

# A token in n classes weighs n ** -RARITY, and past MOST_CLASSES nothing.
RARITY = 3
MOST_CLASSES = 8

# Later versions grow, so what a query adds costs little. But a huge set holds much of any small one by chance, so
# past USUAL_GROWTH it costs as much as in a cosine.
GROWTH_POWER = 0.1
USUAL_GROWTH = 4

# Added to every set's weight, so that two sets of little but common tokens do not look alike.
WEIGHT_FLOOR = 0.5

# A token lists only its first references, which bounds a query's cost. The best candidates are then compared whole.
LONGEST_LIST = 64
RECHECKED = 4  # of the best by all tokens, and again of the best by tokens with whole lists

_SLICE_SHIFT = CHANNEL_SHIFT - 4  # a large index is built a range of tokens at a time, to save memory
_SORTED_AT_ONCE = 1 << 22
_WEIGHTS = np.array([1, *(count**-RARITY for count in range(1, MOST_CLASSES + 1)), 0])


class _Slice(NamedTuple):
    tokens: np.ndarray
    holders: np.ndarray
    lengths: np.ndarray
    postings: np.ndarray
    emphases: np.ndarray


@dataclass(frozen=True)
class TokenIndex:
    sets: sparse.csr_array
    tokens: np.ndarray  # sorted
    holders: np.ndarray  # per token, the classes that hold it, counted up to MOST_CLASSES + 1
    bounds: np.ndarray  # of each token's part of `postings` and `emphases`
    postings: np.ndarray  # rows of `sets`
    emphases: np.ndarray
    totals: np.ndarray  # channels x rows: the weight
    mean_emphases: np.ndarray  # channels x rows

    @classmethod
    def build(cls, sets: sparse.csr_array, y: np.ndarray, elsewhere: Callable[[np.ndarray], np.ndarray]) -> TokenIndex:
        """`y` holds the sets' classes, and `elsewhere` counts for any tokens the further classes that hold them."""
        sums = np.zeros((3, 1 + (int(sets.indices.max(initial=0)) >> CHANNEL_SHIFT), len(y)))
        if sets.nnz <= _SORTED_AT_ONCE:
            slices = [_index_slice(sets, np.arange(sets.nnz), y, elsewhere, sums)]
        else:
            ranges = np.empty(sets.nnz, np.uint8)
            np.right_shift(sets.indices, _SLICE_SHIFT, out=ranges, casting="unsafe")
            places = (np.flatnonzero(ranges == each) for each in range(int(ranges.max()) + 1))
            slices = [_index_slice(sets, each, y, elsewhere, sums) for each in places]
        tokens, holders, lengths, postings, emphases = map(np.concatenate, zip(*slices, strict=True))
        bounds = np.append(0, np.cumsum(lengths, dtype=np.int64)).astype(sparse.get_index_dtype(maxval=len(postings)))
        totals, own, emphasis = sums
        means = np.where(own > 0, emphasis / own.clip(1), 1)
        return cls(sets, tokens, holders, bounds, postings, emphases, totals + WEIGHT_FLOOR, means)

    def __deepcopy__(self, _: object) -> TokenIndex:
        return self  # large, and never changed

    def holders_of(self, tokens: np.ndarray) -> np.ndarray:
        found, places = locate(tokens, self.tokens)
        holders = np.zeros(len(tokens), np.uint8)
        holders[found] = self.holders[places]
        return holders

    def overlaps(self, tokens: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that share a weighted token with this set, and their overlaps, as channels x those rows.

        Where lists were cut short, only the best rows' overlaps are exact, and the others' too low.
        """
        found, places = locate(tokens, self.tokens)
        starts = self.bounds[places]
        lengths = self.bounds[places + 1] - starts
        entries, channels = _runs(starts, lengths), np.repeat(tokens[found] >> CHANNEL_SHIFT, lengths)
        met = self.postings[entries]
        gains = self._gains(np.repeat(weights[found], lengths), self.emphases[entries], channels, met)
        seen = np.zeros(self.sets.shape[0], bool)
        seen[met] = True
        rows = np.flatnonzero(seen)
        place = np.empty(len(seen), np.int64)
        place[rows] = np.arange(len(rows))
        met, scales = place[met], self._scales(tokens, weights, rows)
        overlaps = np.bincount(channels * len(rows) + met, gains, scales.size).reshape(scales.shape) * scales
        if (lengths == LONGEST_LIST).any():
            rare = np.bincount(met, gains * np.repeat(lengths < LONGEST_LIST, lengths), len(rows))
            best = np.union1d(*(np.argsort(-score)[:RECHECKED] for score in ((overlaps**2).sum(axis=0), rare)))
            overlaps[:, best] = self.exact_overlaps(tokens, weights, rows[best])
        return rows, overlaps

    def exact_overlaps(self, tokens: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        places, owners, parts = self.contributions(tokens, weights, rows)
        cells = (tokens[places] >> CHANNEL_SHIFT) * len(rows) + owners
        return np.bincount(cells, parts, len(self.totals) * len(rows)).reshape(len(self.totals), -1)

    def contributions(self, tokens: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each token shared with one of `rows`: its place in `tokens`, which row, and its part of their overlap."""
        starts = self.sets.indptr[rows]
        lengths = self.sets.indptr[rows + 1] - starts
        entries = _runs(starts, lengths)
        found, places = locate(self.sets.indices[entries], tokens)
        channels, owners = tokens[places] >> CHANNEL_SHIFT, np.repeat(np.arange(len(rows)), lengths)[found]
        gains = self._gains(weights[places], self.sets.data[entries[found]], channels, rows[owners])
        return places, owners, gains * self._scales(tokens, weights, rows)[channels, owners]

    def _gains(self, weights: np.ndarray, emphases: np.ndarray, channels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.where(weights == 1, emphases / self.mean_emphases[channels, rows], weights)

    def _scales(self, tokens: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """What turns shared weight into overlap, as channels x rows."""
        totals = self.totals[:, rows]
        own = np.bincount(tokens >> CHANNEL_SHIFT, weights, len(totals))[: len(totals), None] + WEIGHT_FLOOR
        growth = (own / totals).clip(1)
        return growth**-GROWTH_POWER * (growth / USUAL_GROWTH).clip(1) ** (GROWTH_POWER - 0.5) / totals


def token_weights(holders: np.ndarray) -> np.ndarray:
    """A token that no class holds weighs as much as one that a single class holds."""
    return _WEIGHTS[np.minimum(holders, MOST_CLASSES + 1)]


def tokens_of(x: sparse.csr_array, row: int) -> np.ndarray:
    return x.indices[x.indptr[row] : x.indptr[row + 1]].astype(np.int64, copy=False)


def locate(tokens: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `tokens` are in the sorted `among`, and where."""
    places = np.searchsorted(among, tokens)
    found = np.flatnonzero(among.take(places, mode="clip") == tokens) if len(among) else places[:0]
    return found, places[found]


def _runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`lengths[i]` consecutive numbers from each `starts[i]`, end to end."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def _index_slice(
    sets: sparse.csr_array,
    places: np.ndarray,
    y: np.ndarray,
    elsewhere: Callable[[np.ndarray], np.ndarray],
    sums: np.ndarray,
) -> _Slice:
    """Index the entries at `places`. Adds to `sums` their weights, the count of one-class tokens and their emphases."""
    values = sets.indices[places].astype(np.int64, copy=False)
    order = np.argsort(values, kind="stable")
    values, emphases = values[order], sets.data[places][order]
    rows = np.repeat(np.arange(len(y)), np.diff(np.searchsorted(places, sets.indptr)))[order]
    first = np.diff(values, prepend=-1) != 0
    tokens, number = values[first], np.cumsum(first) - 1
    pairs = np.sort(number * len(y) + y[rows])
    holders = np.bincount(number[np.diff(pairs, prepend=-1) != 0], minlength=len(tokens)) + elsewhere(tokens)
    weights, own = token_weights(holders), (holders == 1)[number]
    cells = (values >> CHANNEL_SHIFT) * len(y) + rows
    for total, amounts in zip(sums, (weights[number], own, own * emphases), strict=True):
        total += np.bincount(cells, amounts, total.size).reshape(total.shape)
    lengths = np.bincount(number, minlength=len(tokens)).clip(max=LONGEST_LIST) * (weights > 0)
    listed, holders = _runs(np.flatnonzero(first), lengths), holders.clip(max=MOST_CLASSES + 1).astype(np.uint8)
    return _Slice(tokens, holders, lengths.astype(np.uint8), rows[listed].astype(np.int32), emphases[listed])
