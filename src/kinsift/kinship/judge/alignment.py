"""Two programs laid side by side.

Shared code keeps its order, whereas matches by chance are scattered. And a linker puts each author's code in the same
place, so the gaps of two strangers face each other. What a later release added or dropped faces nothing.
"""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from kinsift.kinship.judge.profiles import Profiles, Stretches, running_sums

FACTS = ("share in line", "pairs in line", "share in the chain", "share of those in line in the chain", "drift")
FACING_FACTS = (
    "odds",
    "tokens",
    "share",
    "from an end",
    "position",
    "ratio of sizes",
    "rate",
    "second odds",
    "odds facing the inner gap",
    "odds facing the outer gap",
    "share of unmatched that is faced",
    "odds at the start",
    "odds at the end",
)
_PLACE_BITS = 24
_NEIGHBOURS = 4  # on each side, among which a pair looks for others in line
_SLACK = 2  # pairs that may come between two that are in line
_FEWEST_VOTES = 2


class Alignment(NamedTuple):
    is_in_line: np.ndarray  # for each match: whether others lie beside it in both programs
    chain: np.ndarray  # programs x pairs: the most places in line that ascend in both
    pair_count: int
    pairs_in_line: int

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray) -> Alignment:
        """From each match's place in the two programs."""
        keys, pair_of_match, counts = np.unique(first << _PLACE_BITS | second, return_inverse=True, return_counts=True)
        pairs = np.stack([keys >> _PLACE_BITS, keys & (1 << _PLACE_BITS) - 1])
        is_in_line = _neighbours_in_line(*pairs) + counts - 1 >= _FEWEST_VOTES
        in_line = pairs[:, is_in_line]
        return cls(is_in_line[pair_of_match], in_line[:, _longest_ascent(in_line[1])], len(keys), in_line.shape[1])

    def facts(self, sides: list[Profiles]) -> list[float]:
        """The values of `FACTS`."""
        length = self.chain.shape[1]
        sums = [side.held.sum(axis=0) for side in sides]
        first, second = (each[places] / max(each[-1], 1e-9) for each, places in zip(sums, self.chain, strict=True))
        drift = np.abs(first - second).mean() if length else np.nan
        share_in_line = self.is_in_line.sum() / (len(self.is_in_line) + 1)
        shares_in_chain = [length / (count + 1) for count in (self.pair_count, self.pairs_in_line)]
        return [share_in_line, self.pairs_in_line, *shares_in_chain, drift]

    def facing_facts(self, sides: list[Profiles]) -> np.ndarray:
        """(Profiles + 1) x `FACING_FACTS`: of the likeliest gaps that face each other. The last row is of all."""
        inner, outer = (_Segments.of(side, places) for side, places in zip(sides, self.chain, strict=True))
        gaps = Stretches.of(running_sums(np.minimum(np.diff(inner.odds), np.diff(outer.odds))))
        totals = np.stack([inner.held[:, -1], outer.held[:, -1]])
        tokens = np.stack([gaps.within(inner.held), gaps.within(outer.held)])
        shares = tokens / np.maximum(totals, 1e-9)
        before = gaps.before(inner.held) / np.maximum(totals[0], 1e-9)
        after = np.maximum(1 - before - shares[0], 0)
        unmatched = np.stack([np.diff(side.held - side.matched) for side in (inner, outer)])
        facts = np.column_stack(
            [
                np.minimum(gaps.within(inner.odds), gaps.within(outer.odds)),
                tokens.min(axis=0),
                shares.min(axis=0),
                np.minimum(before, after),
                before / (before + after + 1e-6),
                (tokens.min(axis=0) + 1) / (tokens.max(axis=0) + 1),
                (gaps.within(inner.matched) + 0.1) / (tokens.min(axis=0) + 1),
                gaps.second_rises,
                Stretches.of(inner.odds).within(outer.odds),
                Stretches.of(outer.odds).within(inner.odds),
                unmatched.min(axis=0).sum(axis=1) / (unmatched.sum(axis=2).min(axis=0) + 1),
                np.minimum(inner.odds, outer.odds).max(axis=1),
                np.minimum(inner.odds[:, -1:] - inner.odds, outer.odds[:, -1:] - outer.odds).max(axis=1),
            ]
        )
        facts[totals.min(axis=0) == 0] = np.nan
        return facts


class _Segments(NamedTuple):
    """Running sums before and after each place of the chain, so that the two programs' columns correspond."""

    held: np.ndarray
    matched: np.ndarray
    odds: np.ndarray

    @classmethod
    def of(cls, profiles: Profiles, chain: np.ndarray) -> _Segments:
        around_places = np.column_stack([chain, chain + 1]).ravel()
        cuts = np.maximum.accumulate(np.concatenate([[0], around_places, [profiles.held.shape[1] - 1]]))
        at_cuts = (sums[:, cuts] for sums in (*profiles, profiles.gap_odds()))
        return cls(*(np.vstack([sums, sums.sum(axis=0)]) for sums in at_cuts))


def _neighbours_in_line(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair, how many of its neighbours in the first program are so in the second. `first` ascends."""
    ranks = np.empty(len(second), np.intp)
    ranks[np.argsort(second, kind="stable")] = np.arange(len(second))
    counts = np.zeros(len(second), np.intp)
    for distance in range(1, _NEIGHBOURS + 1):
        earlier, later = np.s_[:-distance], np.s_[distance:]
        is_near = np.abs(ranks[later] - ranks[earlier]) <= distance + _SLACK
        is_near &= (first[later] != first[earlier]) & (second[later] != second[earlier])
        counts[earlier] += is_near
        counts[later] += is_near
    return counts


def _longest_ascent(values: np.ndarray) -> np.ndarray:
    """The positions of a longest subsequence that never falls, by patience sorting."""
    tails: list[int] = []
    levels = []
    for value in values.tolist():
        level = bisect_right(tails, value)
        if level < len(tails):
            tails[level] = value
        else:
            tails.append(value)
        levels.append(level)
    positions: list[int] = []
    wanted = len(tails) - 1
    for position in range(len(levels) - 1, -1, -1):
        if levels[position] == wanted:
            positions.append(position)
            wanted -= 1
    return np.array(positions[::-1], np.intp)
