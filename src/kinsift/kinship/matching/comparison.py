"""One token set compared whole with another."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kinsift.kinship.matching.shared_layer import SharedLayer
from kinsift.kinship.matching.similarity import Similarity, Sizes
from kinsift.kinship.token_sets import CHANNEL_SHIFT, IDENTITY_CHANNEL, TokenSet, locate, slots_of


class Comparer:
    """Compares one query with any number of others. `weigh` gives the weights of tokens."""

    def __init__(
        self, query: TokenSet, weigh: Callable[[np.ndarray], np.ndarray], similarity: Similarity, layer: SharedLayer
    ) -> None:
        self.query, self.weigh, self.similarity, self.layer = query, weigh, similarity, layer
        self.weights = weigh(query.tokens)
        self.sizes = similarity.sizes(query, self.weights)

    def similarity_to(self, other: TokenSet) -> float:
        last = other.tokens[-1:]
        if (last >> CHANNEL_SHIFT == IDENTITY_CHANNEL).any() and np.array_equal(last, self.query.tokens[-1:]):
            return 1.0
        return float(self.shares(other).sum())

    def shares(self, other: TokenSet, other_sizes: Sizes | None = None) -> np.ndarray:
        """What each of the query's tokens adds to the similarity."""
        tokens, weights, sizes = self.query.tokens, self.weights, self.sizes
        if above := self.layer.above(self.query, other):
            weights, other, other_sizes = weights * above[0], TokenSet(*(part[above[1]] for part in other)), None
            sizes = self.similarity.sizes(self.query, weights)
        if other_sizes is None:
            other_sizes = self.similarity.sizes(other, self.weigh(other.tokens))
        found = locate(tokens, other.tokens)[0]
        shared = self.similarity.totals(tokens[found], weights[found])
        evidence = self.similarity.evidence(shared[:, None], sizes, other_sizes)[:, 0]
        # The channels share the similarity out in proportion to their evidence, and their tokens by weight.
        of_channel = evidence * self.similarity.of(evidence) / max(evidence.sum(), 1e-300)
        per_weight = np.append(of_channel / shared.clip(1e-300), 0)
        shares = np.zeros(len(tokens))
        shares[found] = weights[found] * per_weight[slots_of(tokens[found], len(shared))]
        return shares
