"""An inverted index of token sets, which finds neighbours while discounting what many classes share.

A set is a sparse row. Its columns come in channels of `2 ** CHANNEL_SHIFT`, and each channel has its own

    overlap = the share of the reference's weight that the query holds, lowered if the query weighs more

A row's values are emphases: they share out the weight among those of its tokens that no other class holds.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinsift._util.arrays import find, spread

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
        return self._look_up(tokens)[0]

    def _look_up(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found, places = locate(tokens, self.tokens)
        holders = np.zeros(len(tokens), np.uint8)
        holders[found] = self.holders[places]
        return holders, found, places

    def overlaps(self, tokens: np.ndarray, least_holders: np.ndarray | int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The rows that share a weighted token with this set, and their overlaps, as channels x those rows.

        Where lists were cut short, only the best rows' overlaps are exact, and the others' too low.
        """
        holders, found, places = self._look_up(tokens)
        weights, starts = token_weights(np.maximum(holders, least_holders)), self.bounds[places]
        lengths = self.bounds[places + 1] - starts
        entries = spread(starts, lengths)
        met = self.postings.take(entries).astype(np.intp)
        seen = np.zeros(self.sets.shape[0], bool)
        seen[met] = True
        rows = np.flatnonzero(seen)
        place = np.empty(len(seen), np.intp)
        place[rows] = np.arange(len(rows))
        # Four sums for each channel and row: by whether a list was cut, and whether its token has emphases.
        is_cut, is_own = lengths == LONGEST_LIST, weights[found] == 1
        kinds = (2 * is_cut + is_own) * len(self.totals) + (tokens[found] >> CHANNEL_SHIFT)
        amounts = np.repeat(weights[found], lengths)
        np.copyto(amounts, self.emphases.take(entries), where=np.repeat(is_own, lengths))
        cells, shape = np.repeat(kinds * len(rows), lengths) + place.take(met), (2, 2, len(self.totals), len(rows))
        sums = np.bincount(cells, amounts, math.prod(shape)).reshape(shape)
        whole, cut = sums[:, 0] + sums[:, 1] / self.mean_emphases[:, rows]
        scales = self._scales(tokens, weights, rows)
        overlaps = (whole + cut) * scales
        if len(missed := found[is_cut]):
            best = {at for score in (overlaps**2, whole) for at in np.argsort(-score.sum(axis=0))[:RECHECKED].tolist()}
            for at in best:
                shared, gains = self._shared(tokens[missed], weights[missed], rows[at])
                recounted = np.bincount(tokens[missed[shared]] >> CHANNEL_SHIFT, gains, len(self.totals))
                overlaps[:, at] = (whole[:, at] + recounted) * scales[:, at]
        return rows, overlaps

    def contributions(self, tokens: np.ndarray, weights: np.ndarray, row: int) -> tuple[np.ndarray, np.ndarray]:
        """For each token shared with `row`: its place in `tokens`, and its part of their overlap."""
        shared, gains = self._shared(tokens, weights, row)
        return shared, gains * self._scales(tokens, weights, np.array([row]))[tokens[shared] >> CHANNEL_SHIFT, 0]

    def _shared(self, tokens: np.ndarray, weights: np.ndarray, row: int) -> tuple[np.ndarray, np.ndarray]:
        shared, places = locate(tokens, tokens_of(self.sets, row))
        emphases = self.sets.data[self.sets.indptr[row] + places]
        stressed = emphases / self.mean_emphases[:, row][tokens[shared] >> CHANNEL_SHIFT]
        return shared, np.where(weights[shared] == 1, stressed, weights[shared])

    def _scales(self, tokens: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """What turns shared weight into overlap, as channels x rows."""
        totals = self.totals[:, rows]
        own = np.bincount(tokens >> CHANNEL_SHIFT, weights, len(totals))[: len(totals), None] + WEIGHT_FLOOR
        growth = np.log(np.maximum(own / totals, 1))
        unusual = np.maximum(growth - math.log(USUAL_GROWTH), 0)
        return np.exp(-GROWTH_POWER * growth - (0.5 - GROWTH_POWER) * unusual) / totals


def token_weights(holders: np.ndarray) -> np.ndarray:
    """A token that no class holds weighs as much as one that a single class holds."""
    return _WEIGHTS[np.minimum(holders, MOST_CLASSES + 1)]


def tokens_of(x: sparse.csr_array, row: int) -> np.ndarray:
    return x.indices[x.indptr[row] : x.indptr[row + 1]].astype(np.int64, copy=False)


def locate(tokens: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `tokens` are in the sorted `among`, and where."""
    places = find(among, tokens)
    found = np.flatnonzero(places >= 0)
    return found, places[found]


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
    listed, holders = spread(np.flatnonzero(first), lengths), holders.clip(max=MOST_CLASSES + 1).astype(np.uint8)
    return _Slice(tokens, holders, lengths.astype(np.uint8), rows[listed].astype(np.int32), emphases[listed])
