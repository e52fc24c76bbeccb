"""Groups among unknown samples, without being told how many. Labels run from 0, and -1 is in no group."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from kinsift._util.arrays import rows_by_label
from kinsift._util.progress import Progress, silent
from kinsift.openset.methods.defaults.programs.neighbours import TokenNeighbours
from kinsift.openset.methods.defaults.programs.token_index import (
    CHANNEL_SHIFT,
    WEIGHT_FLOOR,
    TokenIndex,
    token_weights,
    tokens_of,
)
from kinsift.openset.recognizer import Vectors

KIN_SIMILARITY = 0.2  # the mean similarity at which two groups of token sets are one
TWIN_SIMILARITY = 0.6
MOST_AT_ONCE = 1000  # the most sets that are compared pair by pair
LINKS = 16

MOST_VECTORS = 8000
DIMENSIONS = 32
FEWEST_FOR_ONE_GROUP = 20  # among fewer rows, some are densest by chance
DIRECTIONAL = 8  # from this many dimensions on, a row's direction says more than its length


def cluster_token_sets(x: sparse.csr_array, known: TokenNeighbours, progress: Progress = silent) -> np.ndarray:
    """Average linkage, with what the known classes hold discounted as if the unknown were one more class.

    A large batch is first thinned to one set per bunch of near twins, then cut into parts that share no close pair.
    """
    leaders, leader_of = np.arange(x.shape[0]), np.arange(x.shape[0])
    parts = [leaders]
    while len(leaders) > MOST_AT_ONCE:
        links = _links(x[leaders] if len(leaders) < x.shape[0] else x, known, progress)
        bunches = connected_components(links >= TWIN_SIMILARITY, directed=False)[1]
        if bunches.max() > 0.9 * len(leaders):
            parts = list(_small_parts(links, np.arange(len(leaders)), KIN_SIMILARITY))
            break
        leaders, leader_of = leaders[np.unique(bunches, return_index=True)[1]], bunches[leader_of]
        parts = [np.arange(len(leaders))]
    labels = np.arange(len(leaders))
    for done, part in enumerate(parts):
        progress("grouping", done, len(parts))
        if len(part) > 1:
            labels[part] = part[_average_linkage(x[leaders[part]], known)]
    return without_singletons(labels[leader_of])


def token_similarities(tokens: np.ndarray, x: sparse.csr_array, known: TokenNeighbours) -> np.ndarray:
    """One set's similarity to each row, with what the known classes hold discounted."""
    similarities = np.zeros(x.shape[0])
    rows, overlaps = TokenIndex.build(x, np.zeros(x.shape[0], int), known.holders).overlaps(tokens)
    similarities[rows] = known.fuse(overlaps)
    return similarities


def cluster_vectors(embeddings: Vectors, reach: np.ndarray) -> np.ndarray:
    """HDBSCAN on the leading components of an even sample. Every other row follows its nearest sampled one.

    Density alone cannot tell that a lone group is tight, so groups and strays within `reach` of each other are joined.
    """
    from sklearn.cluster import HDBSCAN
    from sklearn.metrics import pairwise_distances_argmin
    from sklearn.preprocessing import normalize

    points = leading_components(embeddings, DIMENSIONS)
    if points.shape[1] >= DIRECTIONAL:
        points = normalize(points)
    sampled = np.arange(0, len(points), -(-len(points) // MOST_VECTORS))
    sample, labels = points[sampled], np.full(len(sampled), -1)
    smallest = int(np.clip(len(sample) ** 0.5, 3, 50))
    if len(sample) >= 2 * smallest:
        labels = HDBSCAN(smallest, 3, copy=True).fit_predict(sample)
    if labels.max() < 0 and len(sample) >= FEWEST_FOR_ONE_GROUP:
        labels = HDBSCAN(smallest, 3, copy=True, allow_single_cluster=True).fit_predict(sample)
    labels = _joined_within(reach[sampled], embeddings[sampled], labels)
    return labels if len(sample) == len(points) else labels[pairwise_distances_argmin(points, sample)]


def family_reach(embeddings: Vectors, known: Vectors, families: np.ndarray) -> np.ndarray:
    """For each row, how far off another sample of its family may lie, judged from the known ones.

    It is twice the usual family's radius, kept to between a tenth and a half of the row's room: the way to the nearest
    known family, or the usual gap between two families if that is more.
    """
    from sklearn.metrics import euclidean_distances, pairwise_distances_argmin_min

    labels = np.unique(families, return_inverse=True)[1]
    centres, sizes = _centres(known, labels), np.bincount(labels)
    offsets = euclidean_distances(known, centres)[np.arange(len(labels)), labels]
    radii = np.sqrt(np.bincount(labels, offsets**2) / (sizes - 1).clip(1))[sizes > 1]
    room = pairwise_distances_argmin_min(embeddings, centres)[1]
    if len(sizes) > 1:
        room = room.clip(np.median(np.partition(euclidean_distances(centres), 1, axis=1)[:, 1]))
    radius = np.median(radii) if len(radii) else 0
    room = np.hypot(room, radius)  # to that family's samples, not to its centre
    return np.clip(2 * radius, room / 10, room / 2)


def _centres(embeddings: Vectors, labels: np.ndarray) -> Vectors:
    shares = sparse.csr_array((1 / np.bincount(labels)[labels], (labels, np.arange(len(labels)))))
    centres = shares @ embeddings
    return sparse.csr_matrix(centres) if sparse.issparse(centres) else centres


def _joined_within(reach: np.ndarray, embeddings: Vectors, labels: np.ndarray) -> np.ndarray:
    """Average linkage among the groups' centres and the rows that are in no group."""
    from sklearn.metrics import euclidean_distances

    units = np.unique(np.where(labels < 0, -1 - np.arange(len(labels)), labels), return_inverse=True)[1]
    if not units.max():
        return without_singletons(units)
    distances = euclidean_distances(_centres(embeddings, units).astype(np.float32))
    reaches = (np.bincount(units, reach) / np.bincount(units)).astype(np.float32).clip(1e-9)
    distances /= np.minimum(reaches, reaches[:, None])
    return without_singletons(fcluster(linkage(squareform(distances, checks=False), "average"), 1, "distance")[units])


def leading_components(embeddings: Vectors, count: int) -> np.ndarray:
    from sklearn.decomposition import TruncatedSVD

    if min(embeddings.shape) <= count:
        return embeddings if isinstance(embeddings, np.ndarray) else embeddings.toarray()
    return TruncatedSVD(count, random_state=0).fit_transform(embeddings)


def without_singletons(labels: np.ndarray) -> np.ndarray:
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return np.where(sizes > 1, np.cumsum(sizes > 1) - 1, -1)[labels]


def _average_linkage(x: sparse.csr_array, known: TokenNeighbours) -> np.ndarray:
    """For each row, the first row of its group."""
    tokens, columns = np.unique(x.indices.astype(np.int64), return_inverse=True)
    roots = np.sqrt(token_weights(known.holders(tokens) + 1)).astype(np.float32)
    sets = sparse.csr_array((roots[columns], columns, x.indptr), (x.shape[0], len(tokens))).tocsc()
    overlaps = np.zeros((len(known.weights), x.shape[0], x.shape[0]), np.float32)
    for channel, (start, end) in enumerate(
        pairwise(np.searchsorted(tokens, np.arange(len(overlaps) + 1) << CHANNEL_SHIFT))
    ):
        shared = (sets[:, start:end] @ sets[:, start:end].T).toarray()
        norms = np.sqrt(shared.diagonal() + WEIGHT_FLOOR)
        overlaps[channel] = shared / norms / norms[:, None]
    distances = squareform(1 - known.fuse(overlaps.reshape(len(overlaps), -1)).reshape(x.shape[0], -1), checks=False)
    labels = fcluster(linkage(distances.clip(0), "average"), 1 - KIN_SIMILARITY, "distance")
    _, first, labels = np.unique(labels, return_index=True, return_inverse=True)
    return first[labels]


def _links(x: sparse.csr_array, known: TokenNeighbours, progress: Progress) -> sparse.csr_array:
    """Each row's similarity to its closest others."""
    ends, strengths = np.zeros((x.shape[0], LINKS), np.int32), np.zeros((x.shape[0], LINKS), np.float32)
    index = TokenIndex.build(x, np.zeros(x.shape[0], int), known.holders)
    for row in range(x.shape[0]):
        tokens = tokens_of(x, row)
        others, overlaps = index.overlaps(tokens)
        similarities = known.fuse(overlaps)
        progress("comparing", row, x.shape[0])
        best = np.argsort(-similarities, kind="stable")[:LINKS]
        ends[row, : len(best)], strengths[row, : len(best)] = others[best], similarities[best]
    starts = np.repeat(np.arange(x.shape[0]), LINKS)
    return sparse.csr_array((strengths.ravel(), (starts, ends.ravel())), (x.shape[0], x.shape[0]))


def _small_parts(links: sparse.csr_array, rows: np.ndarray, least: float) -> Iterator[np.ndarray]:
    """Connected parts, with weaker links cut until each part is small enough."""
    labels = connected_components(links[rows][:, rows] >= least, directed=False)[1]
    for part in map(rows.take, rows_by_label(labels)):
        if len(part) <= MOST_AT_ONCE:
            yield part
        else:
            yield from _small_parts(links, part, least + 0.05)
