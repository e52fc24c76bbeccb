"""One token set compared whole with another: weighed, and then judged."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kinsift.kinship.judge.judge import FAINT_SIMILARITY, built_in_judge, judged_similarity
from kinsift.kinship.judge.sides import Side, suits_judge
from kinsift.kinship.matching.similarity import Similarity, Sizes
from kinsift.kinship.matching.stretches import beside_shared_stretch
from kinsift.kinship.token_sets import CHANNEL_SHIFT, IDENTITY_CHANNEL, TokenSet, locate, slots_of


class Ruling(NamedTuple):
    similarity: float  # the judged one
    chance: float | None = None  # that the two are of one family; None where the weighted similarity stands


class Comparer:
    """Compares one query with any number of others. `holders_of` counts the classes that hold each token."""

    def __init__(self, query: TokenSet, holders_of: Callable[[np.ndarray], np.ndarray], similarity: Similarity) -> None:
        self.query, self.holders_of, self.similarity = query, holders_of, similarity
        self.holders = holders_of(query.tokens)
        self.weights = similarity.token_weights(self.holders)
        self.sizes = similarity.sizes(query, self.weights)

    def ruling_on(self, other: TokenSet, weighted: float | None = None, sibling: TokenSet | None = None) -> Ruling:
        """`weighted` is their weighted similarity, if that is at hand. `sibling` is of the other's family."""
        if self._is_twin(other):
            return Ruling(1.0)
        weighted = self.weighted(other) if weighted is None else weighted
        if weighted >= FAINT_SIMILARITY and (rests := beside_shared_stretch(self.query, other)):
            return Ruling(min(weighted, Comparer(rests[0], self.holders_of, self.similarity).weighted(rests[1])))
        if weighted < FAINT_SIMILARITY or self._side is None or not suits_judge(other):
            return Ruling(weighted)
        side = Side.of(other, self.holders_of(other.tokens), self.similarity.most_classes)
        chance = built_in_judge().chance(self._side, side, weighted, None if sibling is None else sibling.tokens)
        return Ruling(judged_similarity(weighted, chance), chance)

    def weighted(self, other: TokenSet, other_sizes: Sizes | None = None) -> float:
        return float(self.similarity.of(self._evidence(other, other_sizes)[0]))

    def shares(self, other: TokenSet, whole: float) -> np.ndarray:
        """What each of the query's tokens adds to their judged similarity, which is `whole`."""
        evidence, shared, found = self._evidence(other)
        # The channels share it out in proportion to their evidence, and their tokens by weight.
        per_weight = np.append(evidence * whole / max(evidence.sum(), 1e-300) / shared.clip(1e-300), 0)
        shares = np.zeros(len(self.weights))
        shares[found] = self.weights[found] * per_weight[slots_of(self.query.tokens[found], len(shared))]
        return shares

    def share_held_by(self, other: TokenSet) -> float:
        """Of the query's tokens in the specific channels that both have, however many classes hold them."""
        count = self.similarity.channel_count
        ours = self.query.tokens
        sizes = self.similarity.sizes(self.query, np.ones(len(ours)))
        held = self.similarity.totals(ours, np.isin(ours, other.tokens, assume_unique=True))
        held = np.minimum(held * np.maximum(sizes.steps[:, 0], other.steps(count)), sizes.totals[:, 0])
        counted = ~self.similarity.is_generic & (self.similarity.totals(other.tokens, np.ones(len(other.tokens))) > 0)
        return float(held[counted].sum() / max(sizes.totals[counted].sum(), 1))

    def _evidence(self, other: TokenSet, other_sizes: Sizes | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each channel's evidence and shared weight, and the places of the query's shared tokens."""
        if other_sizes is None:
            other_sizes = self.similarity.sizes(other, self.similarity.token_weights(self.holders_of(other.tokens)))
        found = locate(self.query.tokens, other.tokens)[0]
        shared = self.similarity.totals(self.query.tokens[found], self.weights[found])
        return self.similarity.evidence(shared[:, None], self.sizes, other_sizes)[:, 0], shared, found

    def _is_twin(self, other: TokenSet) -> bool:
        last = other.tokens[-1:]
        return bool((last >> CHANNEL_SHIFT == IDENTITY_CHANNEL).any()) and np.array_equal(last, self.query.tokens[-1:])

    @cached_property
    def _side(self) -> Side | None:
        return Side.of(self.query, self.holders, self.similarity.most_classes) if suits_judge(self.query) else None
