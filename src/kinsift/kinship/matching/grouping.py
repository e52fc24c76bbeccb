"""Groups among token sets: average linkage proposes each merger, and the judge decides on it."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from kinsift.kinship.judge.judge import KIN_CHANCE
from kinsift.kinship.matching.comparison import Comparer, Ruling
from kinsift.kinship.matching.similarity import Similarity, Sizes
from kinsift.kinship.token_sets import CHANNEL_SHIFT, TokenSet, channel_steps

_MOST_PRODUCTS = 2e7  # for one channel; past it, every set keeps the same half, quarter and so on of the tokens
_SAMPLING_SHIFT = 32
_PARTNERS = 4  # the most similar groups that one is offered at a merger
_PROBES = (0.5, 0.75, 0.25)  # the pairs that are judged, as quantiles of two groups' similarities
_SURE = 0.98
# A wrong merger mixes whole groups, and each group meets many others. So it takes twice the odds that a name does.
_MERGING_CHANCE = 2 * KIN_CHANCE / (1 + KIN_CHANCE)


def group_token_sets(
    x: sparse.csr_array, holders_of: Callable[[np.ndarray], np.ndarray], similarity: Similarity, least: float
) -> np.ndarray:
    """A number for each row. Two groups are one if their typical pairs are judged to be kin.

    Where the judge has no say, their mean similarity must be at least `least`. Time and memory grow with the square of
    the rows, but the pairs that are judged hardly faster than the rows.
    """
    count = x.shape[0]
    if count < 2:
        return np.zeros(count, int)
    similarities = _all_pairs(x, lambda tokens: similarity.token_weights(holders_of(tokens)), similarity)
    merger = _Merger(x, similarities, holders_of, similarity, least)
    # For each node of the tree, the groups under it that the judge has kept apart.
    nodes = {row: [[row]] for row in range(count)}
    tree = linkage(squareform(1 - similarities, checks=False).clip(0), "average")
    for number, (left, right, distance, _) in enumerate(tree.tolist(), count):
        if 1 - distance < merger.least_proposed:
            break
        nodes[number] = merger.merged(nodes.pop(int(left)), nodes.pop(int(right)))
    labels = np.empty(count, int)
    for label, group in enumerate(group for groups in nodes.values() for group in groups):
        labels[group] = label
    return labels


class _Merger:
    def __init__(
        self,
        x: sparse.csr_array,
        similarities: np.ndarray,
        holders_of: Callable[[np.ndarray], np.ndarray],
        similarity: Similarity,
        least: float,
    ) -> None:
        self.x, self.similarities, self.least, self.least_proposed = x, similarities, least, least / 2
        self._comparer = lru_cache(64)(lambda row: Comparer(TokenSet.of(x, row), holders_of, similarity))

    def merged(self, first: list[list[int]], second: list[list[int]]) -> list[list[int]]:
        """Each group of the shorter list joins one of the longer that is its kin, or stays apart."""
        comers, hosts = sorted((first, second), key=len)
        members = np.concatenate(hosts)
        sizes = np.array(list(map(len, hosts)))
        host_of = np.arange(len(hosts)).repeat(sizes)
        apart = []
        for group in comers:
            means = np.bincount(host_of, self.similarities[np.ix_(np.array(group), members)].mean(axis=0)) / sizes
            offered = np.argsort(-means, kind="stable")[:_PARTNERS]
            kin = (host for host in offered if means[host] >= self.least_proposed and self._are_kin(group, hosts[host]))
            if (host := next(kin, None)) is None:
                apart.append(group)
            else:
                hosts[host] = hosts[host] + group
        return hosts + apart

    def _are_kin(self, first: list[int], second: list[int]) -> bool:
        between = self.similarities[np.ix_(first, second)].ravel()
        ranks = list(dict.fromkeys(int(quantile * len(between)) for quantile in _PROBES))
        rulings = []
        for pair in np.argpartition(between, ranks)[ranks].tolist():
            ruling = self._ruling(first[pair // len(second)], second[pair % len(second)], float(between[pair]))
            if ruling.chance is None:
                set_aside = between[pair] - ruling.similarity  # such as a library that both have pasted in
                return bool(between.mean() - max(set_aside, 0) >= self.least or ruling.similarity == 1)
            rulings.append(ruling)
            if not 1 - _SURE < ruling.chance < _SURE:
                break
        similarity, chance = np.median(np.array(rulings), axis=0)
        return bool(chance >= _MERGING_CHANCE and similarity >= self.least)

    def _ruling(self, first: int, second: int, weighted: float) -> Ruling:
        return self._comparer(first).ruling_on(TokenSet.of(self.x, second), weighted)


def _all_pairs(x: sparse.csr_array, weigh: Callable[[np.ndarray], np.ndarray], similarity: Similarity) -> np.ndarray:
    tokens, columns, holders = np.unique(x.indices.astype(np.int64), return_inverse=True, return_counts=True)
    roots = np.sqrt(weigh(tokens)).astype(np.float32)
    sets = sparse.csr_array((roots[columns], columns, x.indptr), (x.shape[0], len(tokens))).tocsc()
    sets.eliminate_zeros()
    steps = channel_steps(x, similarity.channel_count)
    # The products of 1 - evidence, over the specific channels and over the generic ones.
    lacking = np.ones((2, x.shape[0], x.shape[0]), np.float32)
    channel_bounds = tokens.searchsorted(np.arange(similarity.channel_count + 1) << CHANNEL_SHIFT)
    for channel, (start, end) in enumerate(pairwise(channel_bounds)):
        if start == end:
            continue
        products = np.sum(holders[start:end].astype(float) ** 2)
        step = 1 << int(np.log2(max(products / max(_MOST_PRODUCTS, 64 * x.shape[0] ** 2), 1)))
        sampled = sets[:, start + np.flatnonzero(tokens[start:end] >> _SAMPLING_SHIFT & step - 1 == 0)]
        shared = step * (sampled @ sampled.T).toarray()
        sizes = Sizes(shared.diagonal() * steps[channel], steps[channel])
        evidence = similarity.evidence(shared, sizes.take(np.s_[:, None]), sizes, channel)
        lacking[int(similarity.is_generic[channel])] *= 1 - evidence
    return similarity.of_joined(*(1 - lacking))
