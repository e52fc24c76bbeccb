"""An inverted index of token sets, which finds the sets that share rare tokens with a query."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinsift._util.fields import READ_IN_PART, Layered
from kinsift._util.large_arrays import in_parts, large_array
from kinsift._util.progress import Progress, silent
from kinsift.kinship.matching.similarity import Similarity, Sizes
from kinsift.kinship.matching.token_lists import Occurrences, Part, TokenLists
from kinsift.kinship.token_sets import CHANNEL_SHIFT, COLUMNS, IDENTITY_CHANNEL, channel_steps, slots_of

_SLICE_SHIFT = CHANNEL_SHIFT - 4  # a large index is built a range of tokens at a time, to save memory
_RANGES = COLUMNS >> _SLICE_SHIFT
_SORTED_AT_ONCE = 1 << 22
_no_rows = partial(np.empty, 0, np.int64)


class Candidates(NamedTuple):
    """The rows that share a weighted token with a query. Where lists were cut short, `shared` is too low."""

    rows: np.ndarray
    shared: np.ndarray  # channels x rows
    in_whole_lists: np.ndarray  # per row, the shared weight of the tokens whose lists were not cut


@dataclass(frozen=True)
class TokenIndex(Layered):
    """`built` stays as it is while rows come and go. The lists of those rows' tokens are then among the `changed`."""

    sets: sparse.csr_array = field(metadata=READ_IN_PART)
    built: TokenLists = field(metadata=READ_IN_PART)  # whole lists, of the rows as they were numbered then
    totals: np.ndarray  # channels x rows, as `Sizes` has them
    steps: np.ndarray
    longest_list: int  # a query reads only a token's first rows, which bounds its cost
    changed: TokenLists | None = None  # those first rows alone. A token that no row holds any more has none
    gone: np.ndarray = field(default_factory=_no_rows)  # the rows of `built` that have left
    added: np.ndarray = field(default_factory=_no_rows)  # the rows of `sets` that it lacks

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
        totals = np.zeros((similarity.channel_count + 1, len(y)))  # of the kept tokens alone; identities come last

        def weighed(entries: np.ndarray) -> Part:
            occurrences = _occurrences_at(sets, entries)
            part = Part.of(occurrences, y, common)
            similarity.check_weighs(part.tokens)
            cells = slots_of(occurrences.tokens, similarity.channel_count) * len(y) + occurrences.rows
            np.add.at(totals.reshape(-1), cells, similarity.token_weights(part.holders).repeat(part.lengths))
            return part

        built = TokenLists.of(map(weighed, _entries_by_range(sets, progress)))
        steps = channel_steps(sets, similarity.channel_count)
        return cls(sets, built, totals[:-1] * steps, steps, longest_list)

    def folded(self) -> TokenIndex:
        """What `build` would give for the present rows."""
        if self.changed is None:
            return self
        built = TokenLists.of(map(self._part_of, self._occurrences_by_range()))
        return replace(self, built=built, changed=None, gone=_no_rows(), added=_no_rows())

    def _occurrences_by_range(self) -> Iterator[Occurrences]:
        waiting = occurrences_in(self.sets, self.added)
        for places in in_parts(self.built.bounds[:]):
            if len((built := self.built.occurrences(places)).tokens):
                end = waiting.tokens.searchsorted(built.tokens[-1], "right")
                yield Occurrences.joined([built.renumbered(self.rows_now), waiting.take(slice(end))])
                waiting = waiting.take(slice(end, None))
        yield waiting

    def _part_of(self, occurrences: Occurrences) -> Part:
        tokens, lengths = occurrences.distinct()
        return Part(tokens, self.holders_of(tokens), lengths, occurrences.rows)

    @cached_property
    def rows_now(self) -> np.ndarray:
        """For each row of `built`, its place in `sets`, or -1."""
        staying = np.delete(np.arange(self.sets.shape[0]), self.added)
        return np.insert(staying, self.gone - np.arange(len(self.gone)), -1)

    def sizes_of(self, rows: np.ndarray | list[int]) -> Sizes:
        return Sizes(self.totals[:, rows], self.steps[:, rows])

    def __deepcopy__(self, _: object) -> TokenIndex:
        return self  # large, and never changed

    def holders_of(self, tokens: np.ndarray) -> np.ndarray:
        holders = np.zeros(len(tokens), np.uint8)
        for lists in filter(None, (self.built, self.changed)):
            found, places = lists.locate(tokens)
            holders[found] = lists.holders[places]
        return holders

    def twins_of(self, tokens: np.ndarray) -> np.ndarray:
        """The rows that are this very sample."""
        _, rows, _ = self._heads(tokens[tokens >> CHANNEL_SHIFT == IDENTITY_CHANNEL])
        return rows.astype(np.intp)

    def candidates(self, tokens: np.ndarray, weights: np.ndarray) -> Candidates:
        channel_count = len(self.totals)
        counts = (tokens >> CHANNEL_SHIFT < channel_count) & (weights > 0)
        tokens, weights = tokens[counts], weights[counts]
        found, met, lengths = self._heads(tokens)
        rows, position_of_entry = _numbered(met, self.sets.shape[0])
        weight_of_entry = np.repeat(weights[found], lengths)
        channel_of_entry = np.repeat(tokens[found] >> CHANNEL_SHIFT, lengths)
        cells = channel_of_entry * len(rows) + position_of_entry
        shared = np.bincount(cells, weight_of_entry, channel_count * len(rows)).reshape(channel_count, len(rows))
        is_whole = np.repeat(lengths < self.longest_list, lengths)
        in_whole_lists = np.bincount(position_of_entry, weight_of_entry * is_whole, len(rows))
        return Candidates(rows, shared, in_whole_lists)

    def _heads(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which of the tokens have a list, the first rows of all those lists, and how many each has given."""
        if self.changed is None:
            found, places = self.built.locate(tokens)
            return found, *self.built.heads(places, self.longest_list)
        changed, places = self.changed.locate(tokens)
        new_rows, new_lengths = self.changed.heads(places, self.longest_list)
        others = np.delete(np.arange(len(tokens)), changed)
        found, places = self.built.locate(tokens[others])
        rows, lengths = self.built.heads(places, self.longest_list)
        rows = np.append(new_rows, self.rows_now[rows])
        return np.append(changed, others[found]), rows, np.append(new_lengths, lengths)


def occurrences_in(sets: sparse.csr_array, rows: np.ndarray) -> Occurrences:
    """Ordered, of these ascending rows."""
    picked = sets[rows]
    return _occurrences_at(picked, np.arange(picked.nnz)).renumbered(rows)


def _occurrences_at(sets: sparse.csr_array, entries: np.ndarray) -> Occurrences:
    """Ordered, of these ascending stored entries."""
    tokens = sets.indices[entries].astype(np.int64, copy=False)
    rows = np.arange(sets.shape[0]).repeat(np.diff(entries.searchsorted(sets.indptr)))
    return Occurrences(tokens, rows).take(np.argsort(tokens, kind="stable"))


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
    parts = [slice(int(sets.indptr[part.start]), int(sets.indptr[part.stop])) for part in in_parts(sets.indptr)]
    occupied = np.flatnonzero(sum(np.bincount(ranges[part], minlength=_RANGES) for part in parts))
    for done, each in enumerate(occupied.tolist()):
        progress("indexing", done, len(occupied))
        yield np.concatenate([part.start + np.flatnonzero(ranges[part] == each) for part in parts])
