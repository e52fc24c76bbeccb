"""An index for a training set that has gained or lost a few rows. Only those rows' tokens are looked at."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kinsift._util.arrays import distinct, distinct_pairs, find, places_in_runs, spread
from kinsift._util.layered_rows import Layers, layers_of
from kinsift.kinship.matching.similarity import Similarity
from kinsift.kinship.matching.token_index import TokenIndex, occurrences_in
from kinsift.kinship.matching.token_lists import EVERY_CLASS, Occurrences, Part, TokenLists
from kinsift.kinship.token_sets import CHANNEL_SHIFT, channel_steps, locate
from kinsift.openset.numerics.digests import row_digests

_SHORT_LIST = 256  # rows; longer lists are read one by one, and only as far as need be
_GROWTH = 16  # of the part of a long list that is read


def new_rows_of(
    old: sparse.csr_array, old_y: np.ndarray, new: sparse.csr_array, new_y: np.ndarray
) -> np.ndarray | None:
    """For each old row, its place among the new, or -1. None if those that stay have changed their order or classes."""
    old_keys, new_keys = map(_counted_up, _keys(old, new))
    order = np.argsort(new_keys)
    new_rows = np.append(order, -1)[find(new_keys[order], old_keys)]
    staying = np.flatnonzero(new_rows >= 0)
    renumbering = distinct_pairs(old_y[staying], new_y[new_rows[staying]].astype(np.int32))
    is_one_to_one = all(len(distinct(side)) == len(renumbering) for side in renumbering.T)
    return new_rows if is_one_to_one and (np.diff(new_rows[staying]) > 0).all() else None


def _keys(old: sparse.csr_array, new: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Equal for a row that both hold. Rows that lie in one file need not be read for that."""
    ours, theirs = layers_of(old), layers_of(new)
    if ours and theirs and ours.columns is theirs.columns:
        return _layer_keys(ours), _layer_keys(theirs)
    return row_digests(old), row_digests(new)


def _layer_keys(layers: Layers) -> np.ndarray:
    in_file = np.arange(layers.file_rows, dtype=np.uint64) << np.uint64(32)
    return np.append(in_file, row_digests(layers.recent))[layers.sources]


def _counted_up(keys: np.ndarray) -> np.ndarray:
    """Copies count up from their key."""
    order = np.argsort(keys, kind="stable")
    keys[order] += places_in_runs(np.unique(keys, return_counts=True)[1]).astype(keys.dtype)
    return keys


@dataclass(frozen=True)
class Amendment:
    """`sets` hold the old index's rows at `new_rows`, where -1 is gone, and any others.

    The rows that stay keep their order, and their classes keep their members.
    """

    old: TokenIndex
    sets: sparse.csr_array
    y: np.ndarray
    new_rows: np.ndarray
    common: np.ndarray
    similarity: Similarity

    def index(self) -> TokenIndex:
        """It answers as one that is built from `sets` would."""
        leaving = self.old.sets[np.flatnonzero(self.new_rows < 0)]
        touched = distinct(leaving.indices, self._arrivals.tokens)
        self.similarity.check_weighs(touched)
        added = np.delete(np.arange(len(self.y)), self._rows_now[self._rows_now >= 0])
        in_added = occurrences_in(self.sets, added)
        in_added = in_added.take(locate(in_added.tokens, touched)[0])
        lists = Part.of(Occurrences.joined([in_added, *self._telling_rows(touched)]), self.y, self.common)

        holders = np.zeros(len(touched), np.uint8)
        holders[touched.searchsorted(lists.tokens)] = lists.holders
        totals, steps = self._sizes(touched, holders, in_added)
        changed = self._changed(touched, holders, lists)
        gone = np.flatnonzero(self._rows_now < 0)
        return TokenIndex(self.sets, self.old.built, totals, steps, self.old.longest_list, changed, gone, added)

    @cached_property
    def _rows_now(self) -> np.ndarray:
        """For each row of the built lists, its place in `sets`, or -1."""
        return np.append(self.new_rows, -1)[self.old.rows_now]

    @cached_property
    def _old_rows(self) -> np.ndarray:
        """For each row of `sets`, its place in the old index, or -1."""
        old_rows = np.full(len(self.y) + 1, -1)
        old_rows[self.new_rows] = np.arange(len(self.new_rows))
        return old_rows[:-1]

    @cached_property
    def _arrivals(self) -> Occurrences:
        return occurrences_in(self.sets, np.flatnonzero(self._old_rows < 0))

    def _telling_rows(self, tokens: np.ndarray) -> list[Occurrences]:
        """Of these tokens' built lists, at least the first rows that stay, and a row of each class."""
        built = self.old.built
        found, places = built.locate(tokens)
        tokens, holders, (starts, lengths) = tokens[found], built.holders[places], built.spans(places)
        short = lengths <= _SHORT_LIST
        rows = built.postings[spread(starts[short], lengths[short])]
        parts = [Occurrences(tokens[short].repeat(lengths[short]), rows).renumbered(self._rows_now)]
        for long in np.flatnonzero(~short):
            rows = self._telling_rows_of(int(starts[long]), int(lengths[long]), holders[long])
            parts.append(Occurrences(np.full(len(rows), tokens[long]), rows))
        return parts

    def _telling_rows_of(self, start: int, length: int, classes: int) -> np.ndarray:
        """Of one long list, which had rows of so many classes when it was built."""
        read = _SHORT_LIST
        while True:
            rows = self._rows_now[self.old.built.postings[start : start + min(read, length)]]
            rows = rows[rows >= 0]
            one_of_each = rows[np.unique(self.y[rows], return_index=True)[1]]
            if read >= length or (len(rows) >= self.old.longest_list and len(one_of_each) >= classes):
                return np.append(rows[: self.old.longest_list], one_of_each[:EVERY_CLASS])
            read *= _GROWTH

    def _sizes(self, touched: np.ndarray, holders: np.ndarray, in_added: Occurrences) -> tuple[np.ndarray, np.ndarray]:
        """The totals and the steps. `holders` are those of the `touched` tokens from now on."""
        channel_count, arriving = self.similarity.channel_count, np.flatnonzero(self._old_rows < 0)
        totals, steps = (each.take(self._old_rows, axis=1) for each in (self.old.totals, self.old.steps))
        totals[:, arriving], steps[:, arriving] = 0, channel_steps(self.sets[arriving], channel_count)

        def add(tokens: np.ndarray | np.integer, rows: np.ndarray, weights: np.ndarray) -> None:
            cells = (tokens >> CHANNEL_SHIFT) * len(self.y) + rows
            np.add.at(totals.reshape(-1), cells, weights * steps.take(cells))

        weights = self.similarity.token_weights(holders)
        gains = weights - self.similarity.token_weights(self.old.holders_of(touched))
        in_added = in_added.take(in_added.tokens >> CHANNEL_SHIFT < channel_count)
        places, is_new = touched.searchsorted(in_added.tokens), self._old_rows[in_added.rows] < 0
        add(*in_added, np.where(is_new, weights[places], gains[places]))

        reweighed = np.flatnonzero((gains != 0) & (touched >> CHANNEL_SHIFT < channel_count))
        found, places = self.old.built.locate(touched[reweighed])
        for each, start, length in zip(reweighed[found], *self.old.built.spans(places), strict=True):
            rows = self._rows_now[self.old.built.postings[start : start + length]]
            add(touched[each], rows[rows >= 0], gains[each])
        return totals, steps

    def _changed(self, touched: np.ndarray, holders: np.ndarray, lists: Part) -> TokenLists:
        """The first rows of the touched tokens, among those of the tokens that earlier amendments touched."""
        is_first = places_in_runs(lists.lengths) < self.old.longest_list
        tokens, heads = touched, Occurrences(lists.tokens.repeat(lists.lengths), lists.postings).take(is_first)
        if earlier := self.old.changed:
            untouched = earlier.occurrences(slice(0, len(earlier.tokens)))
            untouched = untouched.take(find(touched, untouched.tokens) < 0).renumbered(self.new_rows)
            tokens, heads = distinct(earlier.tokens[:], touched), Occurrences.joined([untouched, heads])
        all_holders = self.old.holders_of(tokens)
        all_holders[tokens.searchsorted(touched)] = holders
        lengths = np.diff(heads.tokens.searchsorted(tokens), append=len(heads.tokens))
        return TokenLists.of([Part(tokens, all_holders, lengths, heads.rows)])
