"""Telling from kinship a library that two scripts have pasted in, and that nobody has seen.

A pasted library is one unbroken stretch of equal functions in both. Between two versions of one script the changes are
scattered. So where all that is equal is such a stretch, only the rest of the two scripts is compared.
"""

from __future__ import annotations

import numpy as np

from kinsift.kinship.channels.scripts import RUNS
from kinsift.kinship.token_sets import CHANNEL_SHIFT, FUNCTION_CHANNEL, TokenSet, functions_of, steps_of

_FEWEST_SHARED = 40  # functions; fewer may be unchanged by chance
_FEWEST_APART = 4  # functions outside the stretch, on each side
_MOST_STRAYS = 0.03  # of the equal functions may lie outside it, and of those within it may differ


def beside_shared_stretch(first: TokenSet, second: TokenSet) -> tuple[TokenSet, TokenSet] | None:
    """If both are scripts and share such a stretch, the tokens of each that stand outside it."""
    if not all(len(each.in_channel(RUNS.number).tokens) for each in (first, second)):
        return None
    ours, theirs = (each.in_channel(FUNCTION_CHANNEL) for each in (first, second))
    if min(len(ours.tokens), len(theirs.tokens)) < _FEWEST_SHARED:
        return None
    step = max(int(steps_of(each.values[:1])[0]) for each in (ours, theirs))
    kept_by_both = (FUNCTION_CHANNEL << CHANNEL_SHIFT) + (1 << CHANNEL_SHIFT) // step
    rests = []
    for whole, functions, other in ((first, ours, theirs), (second, theirs, ours)):
        is_comparable = functions.tokens < kept_by_both
        places = functions_of(functions.values[is_comparable])
        order = np.argsort(places)
        stretch = _stretch(np.isin(functions.tokens[is_comparable], other.tokens)[order])
        if stretch is None:
            return None
        start, end = places[order][list(stretch)]
        owners = functions_of(whole.values)
        is_outside = (owners >= 0) & ((owners < start) | (owners > end))
        rests.append(TokenSet(whole.tokens[is_outside], whole.values[is_outside]))
    return rests[0], rests[1]


def _stretch(is_shared: np.ndarray) -> tuple[int, int] | None:
    """Its first and last function: the run in which the shared ones most outnumber the others."""
    shared = int(is_shared.sum())
    if shared < _FEWEST_SHARED:
        return None
    sums = np.append(0, np.cumsum(np.where(is_shared, 1, -1)))
    end = int(np.argmax(sums - np.minimum.accumulate(sums)))
    start = int(np.argmin(sums[:end]))
    within = int(is_shared[start:end].sum())
    strays = (shared - within) + (end - start - within)
    apart = len(is_shared) - (end - start) - (shared - within)
    return (start, end - 1) if strays <= _MOST_STRAYS * shared and apart >= _FEWEST_APART else None
