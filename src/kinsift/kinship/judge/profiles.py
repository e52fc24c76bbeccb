"""Where in one program the tokens lie that another holds too.

Two versions of one program differ all over. A stranger on the same base agrees in a block, and has a gap on top.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kinsift.kinship.standing import ranks_of

FACTS = (
    "tokens",
    "rate",
    "gap odds",
    "gap share",
    "gap tokens",
    "gap from an end",
    "second gap odds",
    "rate beside the gap",
    "first end",
    "second end",
    "top 3",
    "top 12",
    "top 48",
    "top fifth",
    "top tokens",
)
_GAP_RATE = 1 / 8  # of the rate in the whole program
_TOP_RANKS = np.array([3, 12, 48])
_END_SHARE = 0.05


class Profiles(NamedTuple):
    """Profiles x (places + 1): running sums of the weight of a program's tokens, and of the matched ones."""

    held: np.ndarray
    matched: np.ndarray

    @classmethod
    def of(cls, held: np.ndarray, matched: np.ndarray) -> Profiles:
        """From the weights at each place."""
        return cls(running_sums(held), running_sums(matched))

    @property
    def rates(self) -> np.ndarray:
        return (self.matched[:, -1] + 0.25) / (self.held[:, -1] + 0.5)

    def gap_odds(self) -> np.ndarray:
        """Running sums of the log-odds that the tokens have no counterpart, against the profile's usual rate."""
        rates = self.rates[:, None]
        of_unmatched = np.log((1 - _GAP_RATE * rates) / (1 - rates))
        return of_unmatched * (self.held - self.matched) + np.log(_GAP_RATE) * self.matched


class Stretches(NamedTuple):
    """In each row of running sums, the stretch over which they rise most (Kulldorff's scan)."""

    starts: np.ndarray
    ends: np.ndarray
    second_rises: np.ndarray  # of the best stretch beside it

    @classmethod
    def of(cls, sums: np.ndarray) -> Stretches:
        places = np.arange(sums.shape[1])
        rises = sums - np.minimum.accumulate(sums, axis=1)
        ends = rises.argmax(axis=1)
        is_past = places > ends[:, None]
        starts = np.where(is_past, np.inf, sums).argmin(axis=1)
        rises_before = np.where(places <= starts[:, None], rises, 0)
        rises_after = sums - np.minimum.accumulate(np.where(is_past, sums, np.inf), axis=1)
        return cls(starts, ends, np.maximum(rises_before, rises_after).max(axis=1))

    def before(self, sums: np.ndarray) -> np.ndarray:
        return sums[np.arange(len(sums)), self.starts]

    def within(self, sums: np.ndarray) -> np.ndarray:
        return sums[np.arange(len(sums)), self.ends] - self.before(sums)


def running_sums(weights: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(weights), weights.shape[1] + 1))
    np.cumsum(weights, axis=1, out=sums[:, 1:])
    return sums


def profile_facts(profiles: Profiles, standings: np.ndarray) -> np.ndarray:
    """Profiles x `FACTS`. `standings` has one for each place, and 0 where there is none."""
    totals = profiles.held[:, -1]
    of_parts = [*_of_gap(profiles), _of_ends(profiles), _of_top(profiles, standings)]
    facts = np.column_stack([totals, profiles.rates, *of_parts])
    facts[totals == 0] = np.nan
    return facts


def _of_gap(profiles: Profiles) -> list[np.ndarray]:
    totals, odds = profiles.held[:, -1], profiles.gap_odds()
    gaps = Stretches.of(odds)
    tokens, before = gaps.within(profiles.held), gaps.before(profiles.held)
    from_end = np.minimum(before, totals - before - tokens) / (totals + 1)
    rate_beside = (profiles.matched[:, -1] - gaps.within(profiles.matched) + 0.25) / (totals - tokens + 0.5)
    return [gaps.within(odds), tokens / np.maximum(totals, 1e-9), tokens, from_end, gaps.second_rises, rate_beside]


def _of_ends(profiles: Profiles) -> np.ndarray:
    """The relative rates at the two ends, the lower first."""
    totals = profiles.held[:, -1:]
    first_stops = np.count_nonzero(profiles.held[:, :-1] < _END_SHARE * totals, axis=1)
    last_starts = np.count_nonzero(profiles.held[:, 1:] <= (1 - _END_SHARE) * totals, axis=1)
    rows = np.arange(len(totals))

    def at_ends(sums: np.ndarray) -> np.ndarray:
        return np.column_stack([sums[rows, first_stops], sums[:, -1] - sums[rows, last_starts]])

    return np.sort(_relative_rates(profiles, at_ends(profiles.held), at_ends(profiles.matched)), axis=1)


def _of_top(profiles: Profiles, standings: np.ndarray) -> np.ndarray:
    """The relative rates in the topmost functions, and how many tokens they hold."""
    places = np.flatnonzero(standings)
    if not len(places):
        return np.full((len(profiles.held), len(_TOP_RANKS) + 2), np.nan)
    ranks = ranks_of(standings[places])
    is_on_top = (ranks[:, None] <= np.append(_TOP_RANKS, ranks.max() / 5)).astype(float)
    tokens, matches = ((sums[:, places + 1] - sums[:, places]) @ is_on_top for sums in profiles)
    rates = np.where(tokens > 1e-9, _relative_rates(profiles, tokens, matches), np.nan)
    return np.column_stack([rates, tokens[:, 1]])


def _relative_rates(profiles: Profiles, tokens: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """The matches over those that the whole program's rate foretells. One more of each keeps a lone match small."""
    return (matches + 1) / (profiles.rates[:, None] * tokens + 1)
