"""Kernel ridge regression on each query's own neighbourhood.

The nearest rows of the nearest classes are fitted to one-hot targets. A query that belongs lands on its class's
target; one between classes or away from all lands far from every target. This is the ridge form of local null-space
novelty detection (Bodesheim et al., 2015), with neighbours taken class by class so that a large class cannot crowd
out the contrast.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit

from kinsift._util.arrays import spread
from kinsift.errors import ModelError
from kinsift.openset.methods.defaults.vectors.settings import ScoringSettings
from kinsift.openset.numerics.distances import BLOCK, measure, padded
from kinsift.openset.thinning import fair_shares

TILE = 8 * BLOCK  # rows whose distances stay in the cache until they are ranked


class LocalFit(NamedTuple):
    classes: np.ndarray | None  # queries x a few, and every other class is fitted with 0. None for all, in order
    fitted: np.ndarray
    gap: np.ndarray  # to the nearest row, in mean distances

    @property
    def misfit(self) -> np.ndarray:
        """The squared distance to the nearest one-hot target: 0 for a perfect fit, 1 far from everything."""
        return np.maximum(1 - 2 * self.fitted.max(axis=1, initial=0) + (self.fitted**2).sum(axis=1), 0)


class LocalKernel:
    """`rows` are sorted by class and shuffled within it; class c owns `starts[c]:starts[c + 1]`."""

    def __init__(self, rows: np.ndarray, starts: np.ndarray, metric: int, settings: ScoringSettings) -> None:
        # These may come from a file, and compiled code trusts them.
        if starts[0] != 0 or starts[-1] != len(rows) or np.diff(starts).min() < 1:
            raise ModelError("the model is damaged: its classes do not match its rows")
        self.rows = padded(rows)
        self.starts = starts.copy()
        self.metric = metric
        self.settings = settings
        self.mean_distance = self._mean_distance()

    def fit_around(self, queries: np.ndarray, favoured: np.ndarray) -> LocalFit:
        """`favoured` holds the flat places, among queries x classes, of a few that must be searched in full."""
        queries = padded(queries)
        classes, gaps, neighbours = self._neighbourhoods(queries, self._shortlists(queries, favoured))

        rate = np.float32(-self.settings.sharpness / self.mean_distance)
        kernels = _among(self.rows, neighbours, self.metric)
        kernels *= rate
        np.exp(kernels, out=kernels)
        weights = _solve(kernels, np.exp(rate * gaps), gaps < np.inf, np.float32(self.settings.ridge))

        # The targets are one-hot, so a class's fitted value is the sum of its neighbours' weights.
        fitted = weights.reshape(*classes.shape, -1).sum(axis=2, dtype=np.float64)
        return LocalFit(classes, fitted, gaps[:, 0].astype(np.float64) / self.mean_distance)

    def _shortlists(self, queries: np.ndarray, favoured: np.ndarray) -> np.ndarray:
        """For each query, the classes to search in full, in ascending order."""
        n_classes, length = len(self.starts) - 1, self.settings.shortlist
        if n_classes <= length:
            return np.tile(np.arange(n_classes), (len(queries), 1))
        gaps = _class_gaps(queries, self.rows, *self._pivots, self.metric)
        gaps.put(favoured, -1)
        return np.sort(np.argpartition(gaps, length)[:, :length])

    def _neighbourhoods(self, queries: np.ndarray, shortlists: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each query's nearest classes, and the distances and numbers of their nearest rows, class after class."""
        searches = np.argsort(shortlists, axis=None, kind="stable")
        gaps, neighbours = _neighbours(
            queries, self.rows, self.starts, shortlists, searches, self.metric, self.settings.neighbours
        )
        nearest_classes = np.argsort(gaps[:, :, 0], axis=1, kind="stable")[:, : self.settings.local_classes]
        chosen = np.arange(len(queries))[:, None], nearest_classes
        return shortlists[chosen], gaps[chosen].reshape(len(queries), -1), neighbours[chosen].reshape(len(queries), -1)

    def _mean_distance(self) -> float:
        # Multiples of two irrational numbers spread the pairs evenly, with no random state to keep.
        fractions = np.arange(self.settings.scale_pairs)[:, None] * [0.7548776662466927, 0.5698402909980532] % 1
        pairs = (fractions * len(self.rows)).astype(np.uint32)
        among = _among(self.rows, pairs.reshape(-1, BLOCK), self.metric)
        firsts = np.arange(0, BLOCK, 2)
        return float(among[:, firsts, firsts + 1].mean(dtype=np.float64)) or 1.0

    @cached_property
    def _pivots(self) -> tuple[np.ndarray, np.ndarray]:
        """The first rows of each class, and their classes. The last is repeated to fill a block."""
        shares = fair_shares(np.diff(self.starts), self.settings.pivots, least=2)
        classes = np.repeat(np.arange(len(shares)), shares)
        rows = spread(self.starts[:-1], shares)
        padding = (0, -len(rows) % BLOCK)
        return np.pad(rows, padding, "edge").astype(np.uint32), np.pad(classes, padding, "edge").astype(np.uint32)


@njit(cache=True, nogil=True)
def _class_gaps(
    queries: np.ndarray, rows: np.ndarray, pivots: np.ndarray, classes: np.ndarray, metric: int
) -> np.ndarray:
    """The distance from each query to the nearest pivot of each class."""
    gaps = np.full((len(queries), int(classes[-1]) + 1), np.inf, np.float32)
    asking, table = np.arange(len(queries)).astype(np.uint32), np.empty((len(queries), TILE), np.float32)
    for start in range(0, len(pivots), TILE):
        labels = classes[start : start + TILE]
        measure(queries, asking, rows, pivots[start : start + TILE], metric, table)
        for j in range(len(labels)):
            for query in range(len(queries)):
                gaps[query, labels[j]] = min(gaps[query, labels[j]], table[query, j])
    return gaps


@njit(cache=True, nogil=True)
def _neighbours(
    queries: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    classes: np.ndarray,
    searches: np.ndarray,
    metric: int,
    most: int,
) -> tuple[np.ndarray, np.ndarray]:
    """For each query and each of its `classes`, the `most` nearest distances and rows; infinity and 0 if too few.

    `searches` are the flat places in `classes`, sorted by class, so that a class's rows are read once for all queries.
    """
    count, labels = classes.shape[1], classes.ravel()
    gaps = np.full((len(labels), most), np.inf, np.float32)
    found = np.zeros((len(labels), most), np.uint32)
    asking, asked = np.empty(len(queries), np.uint32), np.empty(TILE, np.uint32)
    table, first = np.empty((len(queries), TILE), np.float32), 0
    while first < len(searches):
        label, askers = labels[searches[first]], 0
        while first + askers < len(searches) and labels[searches[first + askers]] == label:
            asking[askers] = searches[first + askers] // count
            askers += 1
        for tile in range(starts[label], starts[label + 1], TILE):
            size = min(TILE, starts[label + 1] - tile)
            filled = size + -size % BLOCK
            for j in range(filled):
                asked[j] = tile + min(j, size - 1)
            measure(queries, asking[:askers], rows, asked[:filled], metric, table)
            for i in range(askers):
                slot = np.uint64(searches[first + i])
                farthest = gaps[slot, most - 1]
                for j in range(size):
                    gap = table[i, j]
                    if gap < farthest:
                        place = most - 1
                        while place and gap < gaps[slot, place - 1]:
                            gaps[slot, place], found[slot, place] = gaps[slot, place - 1], found[slot, place - 1]
                            place -= 1
                        gaps[slot, place], found[slot, place] = gap, tile + j
                        farthest = gaps[slot, most - 1]
        first += askers
    return gaps.reshape(len(queries), count, most), found.reshape(len(queries), count, most)


@njit(cache=True, nogil=True)
def _among(rows: np.ndarray, groups: np.ndarray, metric: int) -> np.ndarray:
    """The distances within each group of rows, in the blocks on and below the diagonal. The rest are 0."""
    size = groups.shape[1]
    tables = np.zeros((len(groups), size, size), np.float32)
    for group in range(len(groups)):
        for start in range(0, size, BLOCK):
            end = start + BLOCK
            measure(rows, groups[group, start:end], rows, groups[group, :end], metric, tables[group, start:end])
    return tables


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _solve(kernels: np.ndarray, targets: np.ndarray, used: np.ndarray, ridge: np.float32) -> np.ndarray:
    """For each query, solve (kernel + ridge) w = target by elimination, with w = 0 for the places not `used`.

    The kernels are overwritten. Only their lower triangles count, but whole rows are quicker to update. Many
    systems this small take half the time that `numpy.linalg.solve` does.
    """
    size = targets.shape[1]
    weights, pivot = targets.copy(), np.empty(size, np.float32)
    for query in range(len(targets)):
        for k in range(size - 1, -1, -1):
            if not used[query, k]:
                continue
            scale = np.float32(1) / (kernels[query, k, k] + ridge)
            for j in range(size):
                pivot[j] = kernels[query, k, j]
                kernels[query, k, j] *= scale
            weight = weights[query, k]
            weights[query, k] *= scale
            for i in range(k):
                factor = pivot[i] * scale
                weights[query, i] -= factor * weight
                for j in range(size):
                    kernels[query, i, j] -= factor * pivot[j]
        for k in range(size):
            weight = weights[query, k]
            for j in range(k):
                weight -= kernels[query, k, j] * weights[query, j]
            weights[query, k] = weight if used[query, k] else 0
    return weights
