"""Which families hold one another's code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from kinsift._util.arrays import distinct, rows_by_label
from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.channels.text import STRINGS
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.kinship.token_sets import CHANNEL_SHIFT, FUNCTION_CHANNEL, TokenSet, locate, steps_of
from kinsift.model.references import References

MOST_HOLDERS = 32  # what more families hold is a library, and links none of them
LEAST_SHARE = 0.05
FEWEST_SHARED = 12  # tokens: two strangers have a few in common by chance
_IS_SPECIFIC = np.zeros(128, bool)
_IS_SPECIFIC[[channel.number for channel in CHANNELS.values() if not channel.weight.is_generic]] = True


@dataclass(frozen=True)
class Overlap:
    """With another family."""

    family: Any
    share: float  # the most of one of our samples' own code that they hold
    their_share: float  # and the other way round
    functions: int  # identical ones that both hold
    strings: int


def overlaps(references: References, recognizer: MatchesTokens, wanted: Sequence[int]) -> list[list[Overlap]]:
    """For each wanted family, by its place among the sorted labels: the largest first."""
    labels, classes = references.families, references.classes
    x, rows_of = references.x, rows_by_label(classes)
    tokens = distinct(np.empty(0, np.int64), *(_lent_tokens(x[rows_of[each]], recognizer) for each in wanted))
    steps, totals = _steps_of_tokens(x, tokens)
    family_steps = sparse.csr_array(sparse.vstack([steps[rows].max(axis=0).reshape(1, -1) for rows in rows_of]))
    holds, family_holds = steps.sign(), family_steps.sign()

    # Two sets are compared at the coarser of their steps.
    amounts = (steps @ family_holds.T).maximum(holds @ family_steps.T).tocoo()
    shares: dict[tuple[int, int], float] = {}
    for row, other, amount in zip(amounts.row.tolist(), amounts.col.tolist(), amounts.data.tolist(), strict=True):
        pair = int(classes[row]), other
        shares[pair] = max(shares.get(pair, 0), min(amount / totals[row], 1))

    ours, channels = family_holds[list(wanted)], tokens >> CHANNEL_SHIFT
    shared = sparse.csr_array(ours @ family_holds.T)
    functions, strings = (
        sparse.csr_array(ours.multiply(channels == channel) @ family_holds.T)
        for channel in (FUNCTION_CHANNEL, STRINGS.number)
    )
    found = []
    for place, family in enumerate(wanted):
        counts = TokenSet.of(shared, place)
        linked = []
        for other in counts.tokens[counts.values >= FEWEST_SHARED].tolist():
            share, their_share = shares[family, other], shares[other, family]
            if other != family and max(share, their_share) >= LEAST_SHARE:
                items = int(functions[place, other]), int(strings[place, other])
                linked.append(Overlap(labels[other].item(), round(share, 3), round(their_share, 3), *items))
        found.append(sorted(linked, key=lambda each: (-each.share, -each.their_share, each.family)))
    return found


def _lent_tokens(x: sparse.csr_array, recognizer: MatchesTokens) -> np.ndarray:
    """Those of one family that a few others hold too."""
    tokens = distinct(x.indices[_IS_SPECIFIC[x.indices >> CHANNEL_SHIFT]])
    holders = recognizer.holders(tokens)
    return tokens[(holders > 1) & (holders <= MOST_HOLDERS)]


def _steps_of_tokens(x: sparse.csr_array, tokens: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Rows x `tokens`: how many each stands for in each row that holds it. Also the size of each such row."""
    columns, steps, totals = [], [], np.zeros(x.shape[0])
    for row in range(x.shape[0]):
        held = TokenSet.of(x, row)
        if len(tokens) < len(held.tokens):
            places, entries = locate(tokens, held.tokens)
        else:
            entries, places = locate(held.tokens, tokens)
        columns.append(places)
        steps.append(steps_of(held.values[entries]))
        if len(places):
            totals[row] = steps_of(held.values[_IS_SPECIFIC[held.tokens >> CHANNEL_SHIFT]]).sum()
    layout = np.concatenate(steps), np.concatenate(columns), np.cumsum([0, *map(len, columns)])
    return sparse.csr_array(layout, (x.shape[0], len(tokens))), totals
