"""Where in one program the tokens lie that another holds too.

Two versions of one program differ all over. A stranger on the same base agrees in a block, and has a gap on top.
"""

from __future__ import annotations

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
    "barren share",
    "first end",
    "second end",
    "top 3",
    "top 12",
    "top 48",
    "top tokens",
    "top fifth",
)
_GAP_RATE = 1 / 8  # of the rate in the whole program
_TOP_RANKS = np.array([3, 12, 48])
_END_SHARE = 0.05
_WINDOW_MATCHES = 6  # that a window is expected to hold


def profile_facts(held: np.ndarray, matched: np.ndarray, standings: np.ndarray) -> np.ndarray:
    """Profiles x `FACTS`, from profiles x places: the weight of the tokens at each place, and of the matched ones.

    `standings` has one for each place, and 0 where there is none.
    """
    held_so_far, matched_so_far = _running_sums(held), _running_sums(matched)
    total, total_matched = held_so_far[:, -1], matched_so_far[:, -1]
    rate = (total_matched + 0.25) / (total + 0.5)
    odds, gap, matched_in_gap, from_end, second_odds = _gaps(held_so_far, matched_so_far, rate)
    beside = (total_matched - matched_in_gap + 0.25) / (total - gap + 0.5)

    def relative_rates(tokens: np.ndarray, matches: np.ndarray) -> np.ndarray:
        return (matches / rate[:, None] + 1) / (tokens + 1)

    ends = np.stack(
        [held_so_far[:, :-1] < _END_SHARE * total[:, None], held_so_far[:, 1:] > (1 - _END_SHARE) * total[:, None]]
    )
    at_ends = np.sort(relative_rates((ends * held).sum(axis=2).T, (ends * matched).sum(axis=2).T), axis=1)

    ranks = np.where(standings > 0, ranks_of(standings), np.inf)
    lowest_rank = ranks[standings > 0].max(initial=0)
    tops = (ranks[:, None] <= np.append(_TOP_RANKS, lowest_rank / 5)).astype(float)
    held_on_top = held @ tops
    on_top = np.where(held_on_top > 0, relative_rates(held_on_top, matched @ tops), np.nan)

    barren = [_barren_share(*each) for each in zip(held_so_far, matched_so_far, rate, strict=True)]
    top_tokens = np.where(lowest_rank > 0, held_on_top[:, 1], np.nan)
    whole = [total, rate, odds, gap / total.clip(1e-9), gap, from_end / (total + 1), second_odds, beside, barren]
    facts = np.column_stack([*whole, at_ends, on_top[:, :-1], top_tokens, on_top[:, -1]])
    facts[total == 0] = np.nan
    return facts


def _running_sums(weights: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(weights), weights.shape[1] + 1))
    np.cumsum(weights, axis=1, out=sums[:, 1:])
    return sums


def _gaps(held: np.ndarray, matched: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """The stretch that is likeliest to have no counterpart (Kulldorff's scan), from running sums.

    The rows are its log-odds, its tokens, its matches, the tokens from it to the nearer end, and the log-odds of the
    likeliest stretch beside it.
    """
    of_unmatched = np.log((1 - _GAP_RATE * rate) / (1 - rate))[:, None]
    odds = of_unmatched * (held - matched) + np.log(_GAP_RATE) * matched
    gains = odds - np.minimum.accumulate(odds, axis=1)
    gaps = []
    for profile, end in enumerate(gains.argmax(axis=1).tolist()):
        start, after = odds[profile, : end + 1].argmin(), odds[profile, end:]
        second = max(gains[profile, : start + 1].max(), (after - np.minimum.accumulate(after)).max())
        tokens, matches = (sums[profile, end] - sums[profile, start] for sums in (held, matched))
        from_end = min(held[profile, start], held[profile, -1] - held[profile, end])
        gaps.append((gains[profile, end], tokens, matches, from_end, second))
    return np.array(gaps).T


def _barren_share(held: np.ndarray, matched: np.ndarray, rate: float) -> float:
    """The share of the windows that hold next to none of their expected matches. It sees gaps that are scattered."""
    window = _WINDOW_MATCHES / rate
    if held[-1] < 2 * window:
        return np.nan
    at_marks = np.interp(np.arange(0, held[-1], window / 2), held, matched)
    return float(np.count_nonzero(at_marks[2:] - at_marks[:-2] < 1) / (len(at_marks) - 2))
