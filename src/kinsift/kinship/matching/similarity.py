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

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kinsift.errors import ModelError
from kinsift.kinship.channels.channel import ChannelWeight
from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.token_sets import CHANNEL_SHIFT, MOST_CHANNELS, TokenSet

_WEIGHT_UNIT = 2.0**-30  # multiples of it add up exactly, in any order


class Sizes(NamedTuple):
    """Of some sets, in some channels."""

    totals: np.ndarray  # the weight of all tokens, those that were left out too
    steps: np.ndarray  # how many tokens each kept one stands for

    def take(self, place: Any) -> Sizes:
        return Sizes(self.totals[place], self.steps[place])


def _default_weights() -> dict[str, ChannelWeight]:
    return {name: channel.weight for name, channel in CHANNELS.items()}


@dataclass(frozen=True)
class Similarity:
    weights: dict[str, ChannelWeight] = field(default_factory=_default_weights)  # by the channel's name
    chance: float = 2.0  # the weight that any two sets may share in a channel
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
        return np.bincount(tokens >> CHANNEL_SHIFT, weights, self.channel_count)[: self.channel_count]

    def sizes(self, token_set: TokenSet, weights: np.ndarray) -> Sizes:
        """As a column, with a row for each channel."""
        steps = token_set.steps(self.channel_count)[:, None]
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

    def check_weighs(self, tokens: np.ndarray) -> None:
        """Refuse the tokens of a channel that has no weight, since they would count for nothing."""
        held = np.flatnonzero(np.bincount(tokens >> CHANNEL_SHIFT, minlength=1)[:MOST_CHANNELS])
        if unweighted := set(held.tolist()) - set(self._numbers):
            raise ModelError(f"the model has no weight for the tokens of channel {min(unweighted)}")

    @cached_property
    def channel_count(self) -> int:
        """The length of every array by channel. It follows the model, so a later release's channels do not move it."""
        return max(self._numbers) + 1

    @cached_property
    def is_generic(self) -> np.ndarray:
        return self._by_channel([weight.is_generic for weight in self.weights.values()], False)

    @cached_property
    def channel_strengths(self) -> np.ndarray:
        return self._by_channel([weight.strength for weight in self.weights.values()], 0.0)

    @cached_property
    def _channel_floors(self) -> np.ndarray:
        return self._by_channel([weight.floor for weight in self.weights.values()], 1.0)

    @cached_property
    def _numbers(self) -> list[int]:
        return [CHANNELS[name].number for name in self.weights]

    def _by_channel(self, values: list[Any], of_unused_number: Any) -> np.ndarray:
        array = np.full(self.channel_count, of_unused_number)
        array[self._numbers] = values
        return array

    @cached_property
    def _weights_by_holders(self) -> np.ndarray:
        weights = np.array([1, *(float(count) ** -self.rarity for count in range(1, self.most_classes + 1)), 0])
        return np.round(weights / _WEIGHT_UNIT) * _WEIGHT_UNIT
