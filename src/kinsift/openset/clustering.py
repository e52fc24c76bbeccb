"""Groups among unknown samples, without being told how many. Labels run from 0, and -1 is in no group."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from kinsift.openset.recognizer import Vectors

MOST_VECTORS = 8000
DIMENSIONS = 32
FEWEST_FOR_ONE_GROUP = 20  # among fewer rows, some are densest by chance
DIRECTIONAL = 8  # from this many dimensions on, a row's direction says more than its length
WIDEST_GAP = 2  # within one group, in reaches


def cluster_vectors(embeddings: Vectors, reach: np.ndarray) -> np.ndarray:
    """HDBSCAN on the leading components of an even sample. Every other row follows its nearest sampled one.

    Density alone cannot tell that a lone group is tight, so groups and strays within `reach` of each other are joined.
    Nor can directions tell a near group from a far one behind it, so each group is first cut at its wide gaps.
    """
    from sklearn.cluster import HDBSCAN
    from sklearn.metrics import pairwise_distances_argmin_min
    from sklearn.preprocessing import normalize

    points = leading_components(embeddings, DIMENSIONS)
    sampled = np.arange(0, len(points), -(-len(points) // MOST_VECTORS))
    sample, labels = points[sampled], np.full(len(sampled), -1)
    if points.shape[1] >= DIRECTIONAL:
        sample = normalize(sample)
    smallest = int(np.clip(len(sample) ** 0.5, 3, 50))
    if len(sample) >= 2 * smallest:
        labels = HDBSCAN(smallest, 3, copy=True).fit_predict(sample)
    if labels.max() < 0 and len(sample) >= FEWEST_FOR_ONE_GROUP:
        labels = HDBSCAN(smallest, 3, copy=True, allow_single_cluster=True).fit_predict(sample)
    labels = _cut_at_gaps(reach[sampled], embeddings[sampled], labels)
    labels = _joined_within(reach[sampled], embeddings[sampled], labels)
    if len(sample) == len(points):
        return labels
    nearest, gaps = pairwise_distances_argmin_min(points, points[sampled])
    return np.where(gaps <= WIDEST_GAP * reach, labels[nearest], -1)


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


def _cut_at_gaps(reach: np.ndarray, embeddings: Vectors, labels: np.ndarray) -> np.ndarray:
    """Single linkage within each group: its parts stay together only if short steps lead from one to the other."""
    from sklearn.metrics import euclidean_distances

    parts = np.full(len(labels), -1)
    for label in range(labels.max() + 1):
        rows = np.flatnonzero(labels == label)
        if len(rows) > 1:
            distances = euclidean_distances(embeddings[rows].astype(np.float32))
            reaches = reach[rows].astype(np.float32).clip(1e-9)
            distances /= np.maximum(reaches, reaches[:, None])
            tree = linkage(squareform(distances, checks=False), "single")
            parts[rows] = parts.max() + fcluster(tree, WIDEST_GAP, "distance")
    return parts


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
