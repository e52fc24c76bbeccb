"""For each token, the rows that hold it and the number of their classes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from scipy import sparse

from kinsift._util.arrays import find, spread
from kinsift._util.checked_arrays import LongArray
from kinsift._util.large_arrays import GrowingArray, large_array
from kinsift.kinship.token_sets import locate

EVERY_CLASS = 255  # the count of holders that a common token gets


class Occurrences(NamedTuple):
    tokens: np.ndarray
    rows: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable[Occurrences]) -> Occurrences:
        """Ordered by token and then by row, and each once."""
        tokens, rows = map(np.concatenate, zip(*parts, strict=True))
        by_token = np.argsort(tokens, kind="stable")
        tokens = tokens[by_token]
        token_numbers = np.cumsum(np.diff(tokens, prepend=-1) != 0)
        keys = np.sort(token_numbers << 32 | rows[by_token], kind="stable")
        is_new = np.diff(keys, prepend=-1) != 0
        return cls(tokens[is_new], keys[is_new] & (1 << 32) - 1)

    def take(self, places: np.ndarray | slice) -> Occurrences:
        return Occurrences(self.tokens[places], self.rows[places])

    def renumbered(self, new_rows: np.ndarray) -> Occurrences:
        """Without the rows whose new number is -1."""
        rows = new_rows[self.rows]
        return Occurrences(self.tokens, rows).take(rows >= 0)

    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """Of ordered occurrences, the tokens and how often each occurs."""
        firsts = np.flatnonzero(np.diff(self.tokens, prepend=-1))
        return self.tokens[firsts], np.diff(firsts, append=len(self.tokens))


class Part(NamedTuple):
    """The lists of a range of tokens."""

    tokens: np.ndarray
    holders: np.ndarray
    lengths: np.ndarray
    postings: np.ndarray

    @classmethod
    def of(cls, occurrences: Occurrences, y: np.ndarray, common: np.ndarray) -> Part:
        """From ordered occurrences, and the rows' classes."""
        tokens, lengths = occurrences.distinct()
        token_of_occurrence = np.arange(len(tokens)).repeat(lengths)
        pairs = np.sort(token_of_occurrence * len(y) + y[occurrences.rows])
        is_new_pair = np.diff(pairs, prepend=-1) != 0
        holders = np.bincount(token_of_occurrence[is_new_pair], minlength=len(tokens))
        holders[locate(tokens, common)[0]] = EVERY_CLASS
        return cls(tokens, holders.clip(max=EVERY_CLASS), lengths, occurrences.rows)


@dataclass(frozen=True)
class TokenLists:
    tokens: LongArray  # sorted
    holders: LongArray  # per token, the classes that hold it
    bounds: LongArray  # of each token's list in `postings`
    postings: LongArray  # rows, ascending within a list

    @classmethod
    def of(cls, parts: Iterable[Part]) -> TokenLists:
        columns = [GrowingArray(dtype) for dtype in (np.int64, np.uint8, np.int32, np.int32)]
        for part in parts:
            for column, values in zip(columns, part, strict=True):
                column.append(values)
        tokens, holders, lengths, postings = (column.finished() for column in columns)
        bounds = large_array(len(tokens) + 1, sparse.get_index_dtype(maxval=len(postings)))
        bounds[0] = 0
        np.cumsum(lengths, out=bounds[1:])
        return cls(tokens, holders, bounds, postings)

    def locate(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of `tokens` have a list, and where."""
        places = find(cast(np.ndarray, self.tokens), tokens)
        found = np.flatnonzero(places >= 0)
        return found, places[found]

    def spans(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where in `postings` these lists start, and how long they are."""
        starts = self.bounds[places].astype(np.int64)
        return starts, self.bounds[places + 1] - starts

    def heads(self, places: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray]:
        """The first rows of these lists, and how many each has given."""
        starts, lengths = self.spans(places)
        lengths = lengths.clip(max=longest)
        return self.postings[spread(starts, lengths)], lengths

    def occurrences(self, places: slice) -> Occurrences:
        bounds = self.bounds[places.start : places.stop + 1]
        return Occurrences(self.tokens[places].repeat(np.diff(bounds)), self.postings[bounds[0] : bounds[-1]])
