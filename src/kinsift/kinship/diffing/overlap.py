"""How much the functions of two programs share, in several views that each give a function a set of tokens."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kinsift._util.arrays import distinct
from kinsift.features.hashing import mix
from kinsift.kinship.channels.channel import Found

FACTS_OF_A_VIEW = 4
_FUNCTION_BITS, _VIEW_SHIFT = 22, 59  # of a key: the view, then a part of the token's hash, then side and function
_MOST_HOLDERS = 12  # on one side, of a token that proposes pairs; so the work grows only as the programs do
_PAIRS_AT_ONCE = 20_000


class Overlap:
    """A token weighs 1 / sqrt(the functions that hold it), on the side where they are more."""

    def __init__(self, old: Sequence[Found], new: Sequence[Found], old_count: int, new_count: int) -> None:
        keys = distinct(*_keys(old, first=0), *_keys(new, first=old_count))
        functions, tokens = keys & (1 << _FUNCTION_BITS) - 1, keys >> _FUNCTION_BITS
        starts_token = np.diff(tokens, prepend=-1) != 0
        columns, views = np.cumsum(starts_token) - 1, keys >> _VIEW_SHIFT
        all_holders, old_holders = np.bincount(columns), np.bincount(columns, functions < old_count)
        holders = np.maximum(old_holders, all_holders - old_holders)
        is_on_both_sides = holders < all_holders
        weights = (holders**-0.5).astype(np.float32)

        self._old_count, count = old_count, old_count + new_count
        cells, kept = functions * len(old) + views, is_on_both_sides[columns]
        self._totals = _sums(cells, weights[columns], count, len(old))
        self._shareable = _sums(cells[kept], weights[columns[kept]], count, len(old))

        bounds = np.append(0, np.cumsum(all_holders[is_on_both_sides])).astype(np.int32)
        entries = np.ones(bounds[-1], np.float32), functions[kept].astype(np.int32), bounds
        self._holders_of = sparse.csr_array(entries, (len(bounds) - 1, count))
        self._tokens_of = self._holders_of.T.tocsr()
        self._weights, self._holders = weights[is_on_both_sides], holders[is_on_both_sides]
        by_view = self._weights, views[starts_token][is_on_both_sides].astype(np.int32), np.arange(len(bounds))
        self._weights_by_view = sparse.csr_array(by_view, (len(bounds) - 1, len(old)))

    def facts(self, old: NDArray[np.int64], new: NDArray[np.int64]) -> NDArray[np.float32]:
        """For each pair and view: the weight shared, its part of the union, and what each lacks of the other's."""
        shared, new = self._shared(old, new), new + self._old_count
        union = self._totals[old] + self._totals[new] - shared
        # A token that the other program lacks altogether says nothing of which function is meant.
        lacking = self._shareable[old] - shared, self._shareable[new] - shared
        less, more = np.minimum(*lacking), np.maximum(*lacking)
        return np.hstack([np.log1p(shared), shared / np.maximum(union, 1e-6), np.log1p(less), np.log1p(more)])

    def likely_pairs(self, most: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each function of either side, the `most` of the other that share the most of its rarer tokens."""
        rare = np.flatnonzero(self._holders <= _MOST_HOLDERS)
        holders = self._holders_of[rare]
        weighted = sparse.diags_array(self._weights[rare] ** 2) @ holders[:, self._old_count :]
        shared = (holders[:, : self._old_count].T @ weighted).tocoo()
        old, new = shared.row.astype(np.int64), shared.col.astype(np.int64)
        lengths = np.sqrt(self._shareable.sum(axis=1) + 1)
        scores = shared.data / lengths[old] / lengths[new + self._old_count]
        is_best = _are_best(old, scores, most) | _are_best(new, scores, most)
        return old[is_best], new[is_best]

    def _shared(self, old: NDArray[np.int64], new: NDArray[np.int64]) -> NDArray[np.float32]:
        shared = np.empty((len(old), self._totals.shape[1]), np.float32)
        for start in range(0, len(old), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            held_by_both = self._tokens_of[old[part]] * self._tokens_of[new[part] + self._old_count]
            shared[part] = (held_by_both @ self._weights_by_view).toarray()
        return shared


def _keys(views: Sequence[Found], first: int) -> list[NDArray[np.int64]]:
    keys = []
    for view, (tokens, functions) in enumerate(views):
        hashes = (mix(tokens) >> np.uint64(64 - _VIEW_SHIFT + _FUNCTION_BITS)).astype(np.int64)
        keys.append(view << _VIEW_SHIFT | hashes << _FUNCTION_BITS | functions.astype(np.int64) + first)
    return keys


def _sums(cells: np.ndarray, weights: np.ndarray, rows: int, columns: int) -> NDArray[np.float32]:
    return np.bincount(cells, weights, rows * columns).reshape(rows, columns).astype(np.float32)


def _are_best(groups: NDArray[np.int64], scores: np.ndarray, most: int) -> NDArray[np.bool_]:
    """Whether each score is among the `most` highest of its group, or ties with the last of them."""
    keys = groups << 32 | ~scores.astype(np.float32).view(np.uint32)  # a positive float's bits rise with it
    ranked, counts = np.sort(keys), np.bincount(groups)
    last_kept = np.cumsum(counts) - counts + np.minimum(counts, most) - 1
    return keys <= ranked[last_kept[groups]]
