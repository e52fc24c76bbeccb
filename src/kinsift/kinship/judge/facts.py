"""What the judge is told of two programs. It all comes from their rows, so a model's stored samples can be judged."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.judge import profiles
from kinsift.kinship.standing import HIGHEST, LOWEST, ranks_of
from kinsift.kinship.token_sets import (
    CHANNEL_SHIFT,
    FUNCTION_CHANNEL,
    MOST_CHANNELS,
    TokenSet,
    functions_of,
    locate,
    notes_of,
    steps_of,
)

# The judge's channels, and the profile to which each adds.
_PROFILE_OF = {
    "functions": "whole functions",
    "instruction pairs": "style",
    "call edges": "style",
    "import call pairs": "style",
    "constants": "numbers",
    "imports": None,
    "strings": "text",
    "words": "words",
    "names": "text",
    "number runs": "numbers",
    "flow steps": "style",
    "function prints": "numbers",
    "import steps": "style",
    "function codes": "style",
}
_PROFILES = ("whole functions", "numbers", "style", "text", "words", "paired functions")
_PAIRED = _PROFILES.index("paired functions")
_NUMBERS = [CHANNELS[name].number for name in _PROFILE_OF]
CHANNEL_COUNT = max(_NUMBERS) + 1
_PROFILE_BY_NUMBER = np.full(CHANNEL_COUNT, _PAIRED)  # that profile is filled apart
_PROFILE_BY_NUMBER[_NUMBERS] = [_PROFILES.index(each or "paired functions") for each in _PROFILE_OF.values()]
_FEWEST_VOTES = 2  # shared tokens that pair two functions
_TOP_RANK = 8
_FEWEST_FUNCTIONS = 3
_FUNCTION_BITS = 24

_SIDES = ("inner", "outer")  # the inner program is the one of which more is matched
# Strangers have a gap and an unmatched top on both sides, so these are also given for the side that is more like kin.
_OF_GAPS = ("gap odds", "gap share", "gap tokens", "gap from an end", "barren share")
_OF_TOPS = ("first end", "top 12", "top 48")
_GAP_COLUMNS, _TOP_COLUMNS = ([profiles.FACTS.index(fact) for fact in facts] for facts in (_OF_GAPS, _OF_TOPS))
FACTS = (
    "similarity",
    "mean weight",
    "matches",
    "pairs",
    "share in pairs",
    "pairs in order",
    "identical pairs",
    "top with top",
    "identical callers",
    "callers of other code",
    "share of callers of other code",
    "callers of other code for each function apart",
    *(f"{channel}: {fact}" for channel in _PROFILE_OF for fact in ("matches", "share of inner", "share of outer")),
    *(f"{side} {fact}" for side in _SIDES for fact in ("size", "share matched")),
    *(f"{side} {profile}: {fact}" for side in _SIDES for profile in _PROFILES for fact in profiles.FACTS),
    *(f"lesser {profile}: {fact}" for profile in _PROFILES for fact in _OF_GAPS),
    *(f"greater {profile}: {fact}" for profile in _PROFILES for fact in _OF_TOPS),
)


class Side(NamedTuple):
    """A row's tokens in the judge's channels that have any weight."""

    tokens: np.ndarray
    channels: np.ndarray
    functions: np.ndarray
    notes: np.ndarray
    weights: np.ndarray  # 1 / the families that hold it
    steps: np.ndarray  # by channel, and 0 for one that it lacks

    @classmethod
    def of(cls, row: TokenSet, holders: np.ndarray, most_holders: int) -> Side:
        channels = row.tokens >> CHANNEL_SHIFT
        kept = np.flatnonzero((channels < CHANNEL_COUNT) & (holders <= most_holders))
        values, channels = row.values[kept], channels[kept]
        steps = np.zeros(CHANNEL_COUNT, np.int64)
        steps[channels] = steps_of(values)
        weights = 1 / np.maximum(holders[kept], 1)
        return cls(row.tokens[kept], channels, functions_of(values), notes_of(values), weights, steps)

    def comparable_with(self, other: Side) -> Side:
        """Without the channels that the other lacks, and the tokens that its sample would not have kept."""
        if (other.steps <= self.steps).all() and other.steps[self.steps > 0].all():
            return self
        ranges = np.where(other.steps > 0, (1 << CHANNEL_SHIFT) // other.steps.clip(1), 0)
        limits = (np.arange(CHANNEL_COUNT) << CHANNEL_SHIFT) + ranges
        kept = np.flatnonzero(self.tokens < limits[self.channels])
        return self._replace(**{name: getattr(self, name)[kept] for name in self._fields if name != "steps"})


def suits_judge(row: TokenSet) -> bool:
    """Whether it is of the kind that the judge was fitted on: code in functions, and no channel but the judge's."""
    start, end = row.tokens.searchsorted([CHANNEL_COUNT << CHANNEL_SHIFT, MOST_CHANNELS << CHANNEL_SHIFT])
    functions = functions_of(row.in_channel(FUNCTION_CHANNEL).values)
    return bool(start == end and np.count_nonzero(functions >= 0) >= _FEWEST_FUNCTIONS)


def pair_facts(first: Side, second: Side, similarity: float) -> np.ndarray:
    """The values of `FACTS`, which are the same in either order. NaN is what the rows cannot tell."""
    sides = [first.comparable_with(second), second.comparable_with(first)]
    hits = list(locate(sides[0].tokens, sides[1].tokens))
    sizes = [side.weights.sum() for side in sides]
    if (sizes[1], sides[1].tokens.sum()) < (sizes[0], sides[0].tokens.sum()):
        sides, hits, sizes = sides[::-1], hits[::-1], sizes[::-1]
    weights, channels = sides[0].weights[hits[0]], sides[0].channels[hits[0]]
    matches = weights.sum()
    pairing = _pairing(sides, hits)

    shared = np.bincount(channels, weights, CHANNEL_COUNT)
    totals = [np.bincount(side.channels, side.weights, CHANNEL_COUNT) for side in sides]
    by_channel = np.column_stack([shared, *(shared / (total + 1) for total in totals)])
    by_channel[totals[0] * totals[1] == 0] = np.nan
    steps = np.maximum(first.steps, second.steps)
    of_pair = [similarity, matches / max(len(weights), 1), matches, *pairing.facts, *_calls_out(sides, hits)]
    of_sides = [(total @ steps, matches / (size + 1)) for total, size in zip(totals, sizes, strict=True)]
    profiled = [_profiles(*each) for each in zip(sides, hits, pairing.functions, strict=True)]
    parts: list[ArrayLike] = [of_pair, by_channel[_NUMBERS], of_sides, *profiled]
    parts += [np.fmin(*profiled)[:, _GAP_COLUMNS], np.fmax(*profiled)[:, _TOP_COLUMNS]]
    return np.concatenate([np.ravel(part) for part in parts]).astype(np.float32)


class _Pairing(NamedTuple):
    functions: list[np.ndarray]  # of each side, those that have a counterpart, changed or not
    facts: list[float]


def _pairing(sides: list[Side], hits: list[np.ndarray]) -> _Pairing:
    ours, theirs = (side.functions[found] for side, found in zip(sides, hits, strict=True))
    placed = np.flatnonzero((ours >= 0) & (theirs >= 0))
    is_whole = sides[0].channels[hits[0][placed]] == FUNCTION_CHANNEL
    keys, numbers, counts = np.unique(
        ours[placed] << _FUNCTION_BITS | theirs[placed], return_inverse=True, return_counts=True
    )
    is_identical = np.bincount(numbers, is_whole, len(keys)) > 0
    is_pair = is_identical | (counts >= _FEWEST_VOTES)
    paired = [keys[is_pair] >> _FUNCTION_BITS, keys[is_pair] & (1 << _FUNCTION_BITS) - 1]
    count = len(paired[0])
    our_strides, their_strides = (np.diff(each) for each in paired)
    in_order = (our_strides > 0) & (their_strides > 0) & (their_strides <= 2 * our_strides + 2)

    parts = placed[~is_whole]
    standings = np.minimum(*(side.notes[found[parts]] for side, found in zip(sides, hits, strict=True)))
    on_top = np.count_nonzero(ranks_of(standings) <= _TOP_RANK) if standings.max(initial=0) >= LOWEST else np.nan
    shares = [counts[is_pair].sum() / (len(placed) + 1), in_order.sum() / (count + 1), is_identical.sum() / (count + 1)]
    return _Pairing(paired, [count, *shares, float(on_top)])


def _calls_out(sides: list[Side], hits: list[np.ndarray]) -> list[float]:
    """A base calls only itself, whereas the unchanged functions of two versions call changed ones."""
    identical = int(sides[0].channels[hits[0]].searchsorted(FUNCTION_CHANNEL, "right"))
    ours, theirs = (side.notes[found[:identical]] for side, found in zip(sides, hits, strict=True))
    callers = (ours > 0) & (theirs > 0)
    count, of_other_code = int(callers.sum()), int((ours[callers] != theirs[callers]).sum())
    apart = min(int(side.channels.searchsorted(FUNCTION_CHANNEL, "right")) for side in sides) - identical
    return [count, of_other_code, (of_other_code + 0.5) / (count + 1), (of_other_code + 0.5) / (apart + 1)]


def _profiles(side: Side, hits: np.ndarray, paired: np.ndarray) -> np.ndarray:
    """The places are the functions in address order, and then the strings that none refers to."""
    in_function = side.functions >= 0
    function_count = int(side.functions.max(initial=-1)) + 1
    places = np.where(in_function, side.functions, function_count + side.notes)
    is_used = np.zeros(function_count + HIGHEST + 1, bool)
    is_used[places] = True
    numbers = np.cumsum(is_used) - 1
    places, count = numbers[places], max(int(numbers[-1]) + 1, 1)

    weights = side.weights * (in_function | (side.notes >= LOWEST))
    cells = _PROFILE_BY_NUMBER[side.channels] * count + places
    held = np.bincount(cells, weights, len(_PROFILES) * count).reshape(-1, count)
    matched = np.bincount(cells[hits], weights[hits], len(_PROFILES) * count).reshape(-1, count)
    # A function counts once, and only if it has the tokens to be paired by.
    held[_PAIRED] = np.minimum(np.bincount(places, weights * in_function, count) / (2 * _FEWEST_VOTES), 1)
    matched[_PAIRED] = 0
    matched[_PAIRED, numbers[paired]] = held[_PAIRED, numbers[paired]]

    standings = np.zeros(count, np.int64)
    has_standing = in_function & (side.channels != FUNCTION_CHANNEL)
    standings[places[has_standing]] = side.notes[has_standing]
    return profiles.profile_facts(held, matched, standings)
