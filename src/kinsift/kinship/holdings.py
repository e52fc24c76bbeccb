"""Which tokens a group of programs holds, by their rows alone."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from kinsift._util.arrays import find
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.kinship.token_sets import CHANNEL_SHIFT, MOST_CHANNELS, TokenSet, steps_of


class Holdings:
    def __init__(self, x: sparse.csr_array) -> None:
        self.x = x
        self.tokens, self.counts = np.unique(x.indices.astype(np.int64), return_counts=True)

    def holding(self, tokens: np.ndarray) -> np.ndarray:
        """How many of the rows hold each."""
        return np.append(self.counts, 0)[find(self.tokens, tokens)]

    def telling(self, tokens: np.ndarray) -> np.ndarray:
        """How many of the rows can tell whether their program holds each.

        Of a very large channel a row keeps the tokens of lowest hash, so it says nothing of any above its last.
        """
        channels, telling = tokens >> CHANNEL_SHIFT, np.zeros(len(tokens), int)
        for row in range(self.x.shape[0]):
            held = TokenSet.of(self.x, row)
            for channel in np.unique(channels[channels < MOST_CHANNELS]).tolist():
                kept = held.in_channel(channel)
                if len(kept.tokens):
                    is_whole = steps_of(kept.values[:1])[0] == 1
                    telling += (channels == channel) & (is_whole | (tokens <= kept.tokens[-1]))
        return telling

    def other_holders(self, recognizer: MatchesTokens, tokens: np.ndarray) -> np.ndarray:
        """How many other families hold each, if the rows are all those of one of the recognizer's."""
        return recognizer.holders(tokens).astype(int) - (self.holding(tokens) > 0)
