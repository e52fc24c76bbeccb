"""How alike two sets of tokens are.

    weight of a token = (classes that hold it) ** -rarity
    shared            = (weight of the tokens in both - chance) * the coarser of the sets' steps
    evidence          = strength * shared / (smaller ** (1 - growth) * larger ** growth + floor)
    joined evidence   = 1 - product of (1 - evidence)

`smaller` and `larger` are the two sets' weights in a channel. Chance and the floor ask for evidence in absolute terms:
a handful of shared tokens counts for little, even if they are all that the sets hold. Each channel is evidence on its
own, so one that either set lacks takes nothing from the others.

Some channels are generic: unrelated samples of one style share much of them. Their joined evidence counts in full only
where the specific channels support it:

    similarity = 1 - (1 - specific) * (1 - generic * min(1, unsupported + support * specific))
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kinsift.openset.token_sets import CHANNEL_SHIFT, CHANNELS, TokenSet

_WEIGHT_UNIT = 2.0**-30  # multiples of it add up exactly, in any order


class Sizes(NamedTuple):
    """Of some sets, in some channels."""

    totals: np.ndarray  # the weight of all tokens, those that were left out too
    steps: np.ndarray  # how many tokens each kept one stands for

    def take(self, place: Any) -> Sizes:
        return Sizes(self.totals[place], self.steps[place])


@dataclass(frozen=True)
class Similarity:
    # By channel; later ones have no strength.
    strengths: tuple[float, ...] = (0.6, 0.4, 0.4, 0.45, 0.35, 0.15, 0.8, 0.6, 0.75, 0.75, 0.55, 0.6, 0.5, 0.2)
    floors: tuple[float, ...] = (10.0, 60.0, 20.0, 20.0, 20.0, 40.0, 8.0, 8.0, 10.0, 15.0, 60.0, 12.0, 20.0, 40.0)
    chance: float = 2.0  # the weight that any two sets may share in a channel
    generic: tuple[int, ...] = (1, 2, 3, 5, 7, 10, 12, 13)
    unsupported: float = 0.4
    support: float = 5.0
    growth: float = 0.3  # later versions grow, so what only the larger set holds costs less than in a cosine
    rarity: float = 3.0
    most_classes: int = 8  # a token that more of them hold weighs nothing

    def token_weights(self, holders: np.ndarray) -> np.ndarray:
        """A token that no class holds weighs as much as one that a single class holds."""
        return self._weights_by_holders[np.minimum(holders, self.most_classes + 1)]

    def totals(self, tokens: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weight in each channel."""
        return np.bincount(tokens >> CHANNEL_SHIFT, weights, CHANNELS + 1)[:CHANNELS]

    def sizes(self, token_set: TokenSet, weights: np.ndarray) -> Sizes:
        """As a column, with a row for each channel."""
        steps = token_set.steps[:, None]
        return Sizes(steps * self.totals(token_set.tokens, weights)[:, None], steps)

    def evidence(self, in_both: np.ndarray, first: Sizes, second: Sizes, channel: int | None = None) -> np.ndarray:
        """From the weight of the tokens that both hold. All are channels x pairs, or else those of one `channel`."""
        smaller, larger = np.minimum(first.totals, second.totals), np.maximum(first.totals, second.totals)
        shared = np.maximum(in_both - self.chance, 0) * np.maximum(first.steps, second.steps)
        sizes = smaller ** (1 - self.growth) * larger**self.growth
        place = (slice(None), None) if channel is None else channel
        return self.channel_strengths[place] * np.minimum(shared, smaller) / (sizes + self._channel_floors[place])

    def of(self, evidence: np.ndarray) -> np.ndarray:
        """The similarity of each pair, from channels x pairs."""
        specific, generic = (1 - np.prod(1 - evidence[each], axis=0) for each in (~self.is_generic, self.is_generic))
        return self.of_joined(specific, generic)

    def of_joined(self, specific: np.ndarray, generic: np.ndarray) -> np.ndarray:
        supported = generic * np.minimum(self.unsupported + self.support * specific, 1)
        return 1 - (1 - specific) * (1 - supported)

    @cached_property
    def is_generic(self) -> np.ndarray:
        return np.isin(np.arange(CHANNELS), self.generic)

    @cached_property
    def channel_strengths(self) -> np.ndarray:
        return np.pad(self.strengths, (0, CHANNELS - len(self.strengths)))

    @cached_property
    def _channel_floors(self) -> np.ndarray:
        return np.pad(self.floors, (0, CHANNELS - len(self.floors)), constant_values=1)

    @cached_property
    def _weights_by_holders(self) -> np.ndarray:
        weights = np.array([1, *(float(count) ** -self.rarity for count in range(1, self.most_classes + 1)), 0])
        return np.round(weights / _WEIGHT_UNIT) * _WEIGHT_UNIT
