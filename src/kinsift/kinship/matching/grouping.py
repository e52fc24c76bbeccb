"""Groups among token sets, by average linkage."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations, pairwise

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from kinsift._util.arrays import rows_by_label
from kinsift.kinship.matching.comparison import Comparer
from kinsift.kinship.matching.shared_layer import SharedLayer
from kinsift.kinship.matching.similarity import Similarity, Sizes
from kinsift.kinship.token_sets import CHANNEL_SHIFT, TokenSet, channel_steps

_MOST_PRODUCTS = 2e7  # for one channel; past it, every set keeps the same half, quarter and so on of the tokens
_SAMPLING_SHIFT = 32
_PROBES = 32  # pairs of a group that are asked whether they share only a library


def group_token_sets(
    x: sparse.csr_array,
    weigh: Callable[[np.ndarray], np.ndarray],
    similarity: Similarity,
    layer: SharedLayer,
    least: float,
) -> np.ndarray:
    """A number for each row. Two groups are one if their members' mean similarity is at least `least`.

    Time and memory grow with the square of the rows.
    """
    similarities = _all_pairs(x, weigh, similarity)
    labels, sets = _linked(similarities, least), [TokenSet.of(x, row) for row in range(x.shape[0])]
    doubtful = [
        group
        for group in rows_by_label(labels)
        if any(layer.above(sets[first], sets[second]) for first, second in pairwise(group[: _PROBES + 1]))
    ]
    for group in doubtful:
        comparers = {row: Comparer(sets[row], weigh, similarity, layer) for row in group.tolist()}
        for first, second in combinations(comparers, 2):
            similarities[first, second] = similarities[second, first] = comparers[first].similarity_to(sets[second])
    return _linked(similarities, least) if doubtful else labels


def _linked(similarities: np.ndarray, least: float) -> np.ndarray:
    if len(similarities) < 2:
        return np.zeros(len(similarities), int)
    distances = squareform(1 - similarities, checks=False).clip(0)
    return fcluster(linkage(distances, "average"), 1 - least, "distance")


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
