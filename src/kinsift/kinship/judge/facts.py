"""What the judge is told of two programs. It all comes from their rows, so a model's stored samples can be judged."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from kinsift.kinship.judge import alignment, profiles
from kinsift.kinship.judge.alignment import Alignment
from kinsift.kinship.judge.profiles import Profiles, profile_facts
from kinsift.kinship.judge.sides import CHANNEL_COUNT, CHANNEL_NUMBERS, KIND_OF_CHANNEL, Places, Side
from kinsift.kinship.standing import LOWEST, ranks_of
from kinsift.kinship.token_sets import FUNCTION_CHANNEL, locate

_KINDS = ("whole functions", "numbers", "style", "text", "words", "imports")
_KIND_BY_NUMBER = np.zeros(CHANNEL_COUNT, np.intp)
_KIND_BY_NUMBER[CHANNEL_NUMBERS] = [_KINDS.index(kind) for kind in KIND_OF_CHANNEL.values()]
_CODE, _TEXT = slice(0, 3), 3  # among the kinds
_IS_SPECIFIC = np.isin(_KINDS, ("whole functions", "numbers", "text"))[_KIND_BY_NUMBER]  # by channel

# In the last two, only the matches that are in line count.
_PROFILES = (*_KINDS[:-1], "code in line", "text in line")
_FACING = ("text", "code in line", "text in line")
_FACING_ROWS = [_PROFILES.index(profile) for profile in _FACING]
_FEWEST_VOTES = 2  # shared tokens that pair two functions
_TOP_RANK = 8
_FUNCTION_BITS = 24

_SIDES = ("inner", "outer")  # the inner program is the one of which more is matched
# Strangers have a gap and an unmatched top on both sides, so these are also given for the side that is more like kin.
_OF_GAPS = ("gap odds", "gap share", "gap tokens", "gap from an end")
_OF_TOPS = ("first end", "top 12", "top 48")
_GAP_COLUMNS, _TOP_COLUMNS = ([profiles.FACTS.index(fact) for fact in facts] for facts in (_OF_GAPS, _OF_TOPS))
_OF_FAMILY = ("lasting share", "rate in what varies", *(f"lasting: {fact}" for fact in profiles.FACTS))
FACTS = (
    "similarity",
    "mean weight",
    "matches",
    "pairs",
    "share in pairs",
    "identical pairs",
    "top with top",
    "identical callers",
    "callers of other code",
    "share of callers of other code",
    "callers of other code for each function apart",
    *(f"{channel}: {fact}" for channel in KIND_OF_CHANNEL for fact in ("matches", "share of inner", "share of outer")),
    *(f"{side} {fact}" for side in _SIDES for fact in ("size", "share matched")),
    *(f"{side} {profile}: {fact}" for side in _SIDES for profile in _PROFILES for fact in profiles.FACTS),
    *(f"lesser {profile}: {fact}" for profile in _PROFILES for fact in _OF_GAPS),
    *(f"greater {profile}: {fact}" for profile in _PROFILES for fact in _OF_TOPS),
    *alignment.FACTS,
    *(f"facing {profile}: {fact}" for profile in (*_FACING, "all") for fact in alignment.FACING_FACTS),
    *_OF_FAMILY,
)


def pair_facts(query: Side, known: Side, similarity: float, sibling: np.ndarray | None = None) -> np.ndarray:
    """The values of `FACTS`. NaN is what the rows cannot tell.

    `sibling` is the tokens of another sample of the known one's family. Without it, the order of the two is no matter.
    """
    sides = [query.comparable_with(known), known.comparable_with(query)]
    hits = list(locate(sides[0].tokens, sides[1].tokens))
    places = list(map(Places.of, sides))
    of_family = _of_family(sides[1], places[1], hits[1], sibling)
    inner, outer = ((side.weights.sum(), side.tokens.sum()) for side in sides)
    if outer < inner:
        sides, hits, places = sides[::-1], hits[::-1], places[::-1]
    parts = [*_of_amounts(sides, hits), *_of_layout(sides, hits, places), of_family]
    return np.concatenate([[similarity], *map(np.ravel, parts)]).astype(np.float32)


def _of_amounts(sides: list[Side], hits: list[np.ndarray]) -> list[ArrayLike]:
    weights, channels = sides[0].weights[hits[0]], sides[0].channels[hits[0]]
    matches = weights.sum()
    shared = np.bincount(channels, weights, CHANNEL_COUNT)
    totals = [np.bincount(side.channels, side.weights, CHANNEL_COUNT) for side in sides]
    by_channel = np.column_stack([shared, *(shared / (total + 1) for total in totals)])
    by_channel[totals[0] * totals[1] == 0] = np.nan
    steps = np.maximum(sides[0].steps, sides[1].steps)
    of_pair = [matches / max(len(weights), 1), matches, *_of_function_pairs(sides, hits), *_calls_out(sides, hits)]
    of_sides = [(total @ steps, matches / (total.sum() + 1)) for total in totals]
    return [of_pair, by_channel[CHANNEL_NUMBERS], of_sides]


def _of_function_pairs(sides: list[Side], hits: list[np.ndarray]) -> list[float]:
    """Of the functions that have a counterpart, changed or not."""
    ours, theirs = (side.functions[found] for side, found in zip(sides, hits, strict=True))
    placed = np.flatnonzero((ours >= 0) & (theirs >= 0))
    is_whole = sides[0].channels[hits[0][placed]] == FUNCTION_CHANNEL
    keys = ours[placed] << _FUNCTION_BITS | theirs[placed]
    _, numbers, votes = np.unique(keys, return_inverse=True, return_counts=True)
    is_identical = np.bincount(numbers, is_whole, len(votes)) > 0
    is_pair = is_identical | (votes >= _FEWEST_VOTES)
    count = int(is_pair.sum())

    parts = placed[~is_whole]
    standings = np.minimum(*(side.notes[found[parts]] for side, found in zip(sides, hits, strict=True)))
    on_top = np.count_nonzero(ranks_of(standings) <= _TOP_RANK) if standings.max(initial=0) >= LOWEST else np.nan
    return [count, votes[is_pair].sum() / (len(placed) + 1), is_identical.sum() / (count + 1), float(on_top)]


def _calls_out(sides: list[Side], hits: list[np.ndarray]) -> list[float]:
    """A base calls only itself, whereas the unchanged functions of two versions call changed ones."""
    identical = int(sides[0].channels[hits[0]].searchsorted(FUNCTION_CHANNEL, "right"))
    ours, theirs = (side.notes[found[:identical]] for side, found in zip(sides, hits, strict=True))
    callers = (ours > 0) & (theirs > 0)
    count, of_other_code = int(callers.sum()), int((ours[callers] != theirs[callers]).sum())
    apart = min(int(side.channels.searchsorted(FUNCTION_CHANNEL, "right")) for side in sides) - identical
    return [count, of_other_code, (of_other_code + 0.5) / (count + 1), (of_other_code + 0.5) / (apart + 1)]


def _of_layout(sides: list[Side], hits: list[np.ndarray], places: list[Places]) -> list[ArrayLike]:
    is_placed = places[0].is_placed[hits[0]] & places[1].is_placed[hits[1]]
    aligned = Alignment.of(*(each.of_tokens[found[is_placed]] for each, found in zip(places, hits, strict=True)))
    in_line = [found[is_placed][aligned.is_in_line] for found in hits]
    profiled = [_profiles(*each) for each in zip(sides, places, hits, in_line, strict=True)]
    inner, outer = (profile_facts(each, place.standings) for each, place in zip(profiled, places, strict=True))
    more_like_kin = [np.fmin(inner, outer)[:, _GAP_COLUMNS], np.fmax(inner, outer)[:, _TOP_COLUMNS]]
    facing = [Profiles(each.held[_FACING_ROWS], each.matched[_FACING_ROWS]) for each in profiled]
    return [inner, outer, *more_like_kin, aligned.facts(facing), aligned.facing_facts(facing)]


def _profiles(side: Side, places: Places, hits: np.ndarray, in_line: np.ndarray) -> Profiles:
    """In the order of `_PROFILES`."""
    count, weights = len(places.standings), side.weights * places.is_placed
    cells = _KIND_BY_NUMBER[side.channels] * count + places.of_tokens

    def by_kind(tokens: np.ndarray | slice) -> np.ndarray:
        return np.bincount(cells[tokens], weights[tokens], len(_KINDS) * count).reshape(-1, count)

    def stacked(of_kinds: np.ndarray, of_lines: np.ndarray) -> np.ndarray:
        return np.vstack([of_kinds[:-1], of_lines[_CODE].sum(axis=0), of_lines[_TEXT]])

    held = by_kind(np.s_[:])
    return Profiles.of(stacked(held, held), stacked(by_kind(hits), by_kind(in_line)))


def _of_family(known: Side, places: Places, hits: np.ndarray, sibling: np.ndarray | None) -> np.ndarray:
    """A relative holds what lasts from one of the family's samples to another, and may lack what varies."""
    if sibling is None:
        return np.full(len(_OF_FAMILY), np.nan)
    weights = known.weights * places.is_placed * _IS_SPECIFIC[known.channels]
    lasting = np.zeros(len(weights))
    in_sibling = locate(known.tokens, sibling)[0]
    lasting[in_sibling] = weights[in_sibling]
    varying = weights - lasting
    count = len(places.standings)
    held = np.bincount(places.of_tokens, lasting, count)
    matched = np.bincount(places.of_tokens[hits], lasting[hits], count)
    shares = [lasting.sum() / (weights.sum() + 1), (varying[hits].sum() + 0.25) / (varying.sum() + 0.5)]
    return np.append(shares, profile_facts(Profiles.of(held[None], matched[None]), places.standings))
