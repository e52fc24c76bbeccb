"""An inverted index of token sets, which finds the sets that share rare tokens with a query."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinsift._util.arrays import find, spread
from kinsift._util.large_arrays import GrowingArray, in_parts, large_array
from kinsift._util.progress import Progress, silent
from kinsift.kinship.matching.similarity import Similarity, Sizes
from kinsift.kinship.token_sets import CHANNEL_SHIFT, COLUMNS, IDENTITY_CHANNEL, channel_steps, locate, slots_of

_SLICE_SHIFT = CHANNEL_SHIFT - 4  # a large index is built a range of tokens at a time, to save memory
_RANGES = COLUMNS >> _SLICE_SHIFT
_SORTED_AT_ONCE = 1 << 22
_FILTER_MASK = (1 << 20) - 1
EVERY_CLASS = 255  # the count of holders that a common token gets


class Candidates(NamedTuple):
    """The rows that share a weighted token with a query. Where lists were cut short, `shared` is too low."""

    rows: np.ndarray
    shared: np.ndarray  # channels x rows
    in_whole_lists: np.ndarray  # per row, the shared weight of the tokens whose lists were not cut


class _Slice(NamedTuple):
    tokens: np.ndarray
    holders: np.ndarray
    lengths: np.ndarray
    postings: np.ndarray


@dataclass(frozen=True)
class TokenIndex:
    sets: sparse.csr_array
    tokens: np.ndarray  # sorted
    holders: np.ndarray  # per token, the classes that hold it
    bounds: np.ndarray  # of each token's list in `postings`
    postings: np.ndarray  # rows of `sets`
    totals: np.ndarray  # channels x rows, as `Sizes` has them
    steps: np.ndarray
    longest_list: int  # a token lists only its first rows, which bounds a query's cost

    @classmethod
    def build(
        cls,
        sets: sparse.csr_array,
        y: np.ndarray,
        common: np.ndarray,
        similarity: Similarity,
        longest_list: int,
        progress: Progress = silent,
    ) -> TokenIndex:
        """`y` holds the sets' classes. The sorted `common` tokens weigh nothing."""
        builder = _Builder(sets, y, common, similarity, longest_list)
        lists = [GrowingArray(dtype) for dtype in (np.int64, np.uint8, np.int32, np.int32)]
        for entries in _entries_by_range(sets, progress):
            for array, part in zip(lists, builder.index(entries), strict=True):
                array.append(part)
        return builder.finished(_Slice(*(array.finished() for array in lists)))

    def amended(
        self, sets: sparse.csr_array, y: np.ndarray, new_rows: np.ndarray, common: np.ndarray, similarity: Similarity
    ) -> TokenIndex:
        """What `build` would give, where `sets` hold this index's rows at `new_rows` and any others. -1 is gone.

        The rows that stay keep their order, and their classes keep their members. Only the tokens of the rows that
        come or go are indexed again.
        """
        stays = new_rows >= 0
        is_added = np.ones(len(y), bool)
        is_added[new_rows[stays]] = False
        leaving = self.sets[np.flatnonzero(~stays)]
        arriving = sets[np.flatnonzero(is_added)]
        touched = np.union1d(leaving.indices, arriving.indices)
        entries = _entries_among(sets, touched)

        builder = _Builder(sets, y, common, similarity, self.longest_list)
        builder.totals[:-1, new_rows[stays]] = self.totals[:, stays] / self.steps[:, stays]
        # The staying rows' totals hold the touched tokens' old weights, which `builder.index` will add anew.
        counted = entries[~is_added[builder.rows_of(entries)]]
        tokens = sets.indices[counted].astype(np.int64)
        old_weights = similarity.token_weights(self.holders_of(tokens))
        builder.add_weights(tokens, builder.rows_of(counted), -old_weights)
        new_lists = builder.index(entries)
        return builder.finished(self._with_lists(new_lists, touched, new_rows))

    def _with_lists(self, new: _Slice, touched: np.ndarray, new_rows: np.ndarray) -> _Slice:
        """All lists, with the `new` ones in place of the `touched` tokens'."""
        places = locate(touched, self.tokens)[1]
        tokens, holders, lengths = (
            np.delete(each, places) for each in (self.tokens, self.holders, np.diff(self.bounds))
        )
        touched_entries, _ = self._entries(places)
        untouched_postings = np.delete(self.postings, touched_entries)
        postings = new_rows.astype(np.int32)[untouched_postings]
        before = tokens.searchsorted(new.tokens)
        starts = np.append(0, np.cumsum(lengths, dtype=np.int64))[before]
        return _Slice(
            np.insert(tokens, before, new.tokens),
            np.insert(holders, before, new.holders),
            np.insert(lengths, before, new.lengths),
            np.insert(postings, np.repeat(starts, new.lengths), new.postings),
        )

    def sizes_of(self, rows: np.ndarray | list[int]) -> Sizes:
        return Sizes(self.totals[:, rows], self.steps[:, rows])

    def __deepcopy__(self, _: object) -> TokenIndex:
        return self  # large, and never changed

    def holders_of(self, tokens: np.ndarray) -> np.ndarray:
        found, places = locate(tokens, self.tokens)
        holders = np.zeros(len(tokens), np.uint8)
        holders[found] = self.holders[places]
        return holders

    def twins_of(self, tokens: np.ndarray) -> np.ndarray:
        """The rows that are this very sample."""
        identity = tokens[tokens >> CHANNEL_SHIFT == IDENTITY_CHANNEL]
        _, places = locate(identity, self.tokens)
        entries, _ = self._entries(places)
        return self.postings[entries].astype(np.intp)

    def candidates(self, tokens: np.ndarray, weights: np.ndarray) -> Candidates:
        channel_count = len(self.totals)
        found, places = locate(tokens[tokens >> CHANNEL_SHIFT < channel_count], self.tokens)
        entries, lengths = self._entries(places)
        rows, position_of_entry = _numbered(self.postings.take(entries), self.sets.shape[0])
        weight_of_entry = np.repeat(weights[found], lengths)
        channel_of_entry = np.repeat(tokens[found] >> CHANNEL_SHIFT, lengths)
        cells = channel_of_entry * len(rows) + position_of_entry
        shared = np.bincount(cells, weight_of_entry, channel_count * len(rows)).reshape(channel_count, len(rows))
        is_whole = np.repeat(lengths < self.longest_list, lengths)
        in_whole_lists = np.bincount(position_of_entry, weight_of_entry * is_whole, len(rows))
        return Candidates(rows, shared, in_whole_lists)

    def _entries(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where in `postings` the lists of these tokens lie, and how long each is."""
        starts = self.bounds[places]
        lengths = self.bounds[places + 1] - starts
        return spread(starts, lengths), lengths


def _numbered(met: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique(met, return_inverse=True)` for values below `count`, without sorting."""
    seen = np.zeros(count, bool)
    seen[met] = True
    distinct = np.flatnonzero(seen)
    position = np.empty(count, np.intp)
    position[distinct] = np.arange(len(distinct))
    return distinct, position.take(met)


def _entries_by_range(sets: sparse.csr_array, progress: Progress) -> Iterator[np.ndarray]:
    if sets.nnz <= _SORTED_AT_ONCE:
        yield np.arange(sets.nnz)
        return
    ranges = large_array(sets.nnz, np.uint16)
    np.right_shift(sets.indices, _SLICE_SHIFT, out=ranges, casting="unsafe")
    parts = _entry_slices(sets)
    occupied = np.flatnonzero(sum(np.bincount(ranges[part], minlength=_RANGES) for part in parts))
    for done, each in enumerate(occupied.tolist()):
        progress("indexing", done, len(occupied))
        yield np.concatenate([part.start + np.flatnonzero(ranges[part] == each) for part in parts])


def _entries_among(sets: sparse.csr_array, tokens: np.ndarray) -> np.ndarray:
    """The stored entries that hold any of the sorted tokens. A table of their low bits turns most others away."""
    may_be_among = np.zeros(_FILTER_MASK + 1, bool)
    may_be_among[tokens & _FILTER_MASK] = True
    parts = [
        part.start + np.flatnonzero(may_be_among[sets.indices[part] & _FILTER_MASK]) for part in _entry_slices(sets)
    ]
    entries = np.concatenate(parts)
    return entries[find(tokens, sets.indices[entries]) >= 0]


def _entry_slices(sets: sparse.csr_array) -> list[slice]:
    return [slice(int(sets.indptr[part.start]), int(sets.indptr[part.stop])) for part in in_parts(sets.indptr)]


class _Builder:
    def __init__(
        self, sets: sparse.csr_array, y: np.ndarray, common: np.ndarray, similarity: Similarity, longest_list: int
    ) -> None:
        self.sets, self.y, self.common, self.similarity, self.longest_list = sets, y, common, similarity, longest_list
        self.totals = np.zeros((similarity.channel_count + 1, len(y)))  # of the kept tokens alone; identities come last

    def finished(self, lists: _Slice) -> TokenIndex:
        bounds = large_array(len(lists.tokens) + 1, sparse.get_index_dtype(maxval=len(lists.postings)))
        bounds[0] = 0
        np.cumsum(lists.lengths, out=bounds[1:])
        steps = channel_steps(self.sets, self.similarity.channel_count)
        totals = self.totals[:-1] * steps
        return TokenIndex(
            self.sets, lists.tokens, lists.holders, bounds, lists.postings, totals, steps, self.longest_list
        )

    def rows_of(self, entries: np.ndarray) -> np.ndarray:
        """`entries` are ascending."""
        entries_of_row = np.diff(entries.searchsorted(self.sets.indptr))
        return np.arange(len(self.y)).repeat(entries_of_row)

    def add_weights(self, tokens: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> None:
        cells = slots_of(tokens, self.similarity.channel_count) * len(self.y) + rows
        np.add.at(self.totals.reshape(-1), cells, weights)

    def index(self, entries: np.ndarray) -> _Slice:
        """Index these stored entries, which hold every occurrence of their tokens, and add their weights up."""
        occurrences = self.sets.indices[entries].astype(np.int64, copy=False)
        rows = self.rows_of(entries)
        order = np.argsort(occurrences, kind="stable")
        occurrences, rows = occurrences[order], rows[order]
        is_first = np.diff(occurrences, prepend=-1) != 0
        tokens = occurrences[is_first]
        token_of_occurrence = np.cumsum(is_first) - 1
        self.similarity.check_weighs(tokens)

        holders = self._holders(tokens, token_of_occurrence, self.y[rows])
        weights = self.similarity.token_weights(holders)
        self.add_weights(occurrences, rows, weights[token_of_occurrence])

        lengths = np.bincount(token_of_occurrence, minlength=len(tokens)).clip(max=self.longest_list)
        is_identity = tokens >> CHANNEL_SHIFT == IDENTITY_CHANNEL
        lengths[(weights == 0) & ~is_identity] = 0
        listed = spread(np.flatnonzero(is_first), lengths)
        return _Slice(tokens, holders, lengths.astype(np.int32), rows[listed].astype(np.int32))

    def _holders(self, tokens: np.ndarray, token_of_occurrence: np.ndarray, classes: np.ndarray) -> np.ndarray:
        pairs = np.sort(token_of_occurrence * len(self.y) + classes)
        is_new_pair = np.diff(pairs, prepend=-1) != 0
        holders = np.bincount(token_of_occurrence[is_new_pair], minlength=len(tokens))
        holders[locate(tokens, self.common)[0]] = EVERY_CLASS
        return holders.clip(max=EVERY_CLASS).astype(np.uint8)
