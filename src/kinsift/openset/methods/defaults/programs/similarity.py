"""How alike two sets of tokens are.

    weight of a token = (classes that hold it) ** -rarity
    overlap           = shared weight / (smaller ** (1 - growth) * larger ** growth + floor)
    similarity        = 1 - product over channels of (1 - strength * overlap)

Each channel is evidence on its own, so one that either set lacks takes nothing from the others. `smaller` and `larger`
are the two sets' weights in the channel. The floor asks for evidence in absolute terms: a handful of shared tokens
counts for little, even if they are all that the sets hold.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinsift.openset.token_sets import CHANNEL_SHIFT, CHANNELS


@dataclass(frozen=True)
class Similarity:
    # By channel; later ones have no strength.
    strengths: tuple[float, ...] = (1.0, 0.5, 0.3, 0.5, 0.5, 0.1, 1.0, 0.7, 1.0, 0.4, 0.4, 0.3, 0.3)
    floors: tuple[float, ...] = (10.0, 40.0, 20.0, 20.0, 20.0, 20.0, 10.0, 20.0, 10.0, 30.0, 60.0, 20.0, 60.0)
    growth: float = 0.3  # later versions grow, so what only the larger set holds costs less than in a cosine
    rarity: float = 3.0
    most_classes: int = 8  # a token that more of them hold weighs nothing

    def token_weights(self, holders: np.ndarray) -> np.ndarray:
        """A token that no class holds weighs as much as one that a single class holds."""
        return self._weights_by_holders[np.minimum(holders, self.most_classes + 1)]

    def totals(self, tokens: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weight in each channel."""
        return np.bincount(tokens >> CHANNEL_SHIFT, weights, CHANNELS + 1)[:CHANNELS]

    def evidence(
        self, shared: np.ndarray, first: np.ndarray, second: np.ndarray, channel: int | None = None
    ) -> np.ndarray:
        """strength * overlap, from the shared weight and each side's own: channels x pairs, or one channel's."""
        smaller, larger = np.minimum(first, second), np.maximum(first, second)
        sizes = smaller ** (1 - self.growth) * larger**self.growth
        place = (slice(None), None) if channel is None else channel
        return self.channel_strengths[place] * shared / (sizes + self._channel_floors[place])

    def of(self, shared: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return 1 - np.prod(1 - self.evidence(shared, first, second), axis=0)

    @cached_property
    def _weights_by_holders(self) -> np.ndarray:
        return np.array([1, *(float(count) ** -self.rarity for count in range(1, self.most_classes + 1)), 0])

    @cached_property
    def channel_strengths(self) -> np.ndarray:
        return np.pad(self.strengths, (0, CHANNELS - len(self.strengths)))

    @cached_property
    def _channel_floors(self) -> np.ndarray:
        return np.pad(self.floors, (0, CHANNELS - len(self.floors)), constant_values=1)
