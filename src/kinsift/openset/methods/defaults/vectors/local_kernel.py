"""Kernel ridge regression on each query's own neighbourhood.

The nearest rows of the nearest classes are fitted to one-hot targets. A query that belongs lands on its class's
target; one between classes or away from all lands far from every target. This is the ridge form of local null-space
novelty detection (Bodesheim et al., 2015), with neighbours taken class by class so that a large class cannot crowd
out the contrast.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit

from kinsift._util.arrays import spread
from kinsift.errors import InputError
from kinsift.openset.numerics.distances import BLOCK, measure, padded
from kinsift.openset.thinning import fair_shares

NEIGHBOURS = 8  # from each class; a multiple of BLOCK
CLASSES = 6
SHARPNESS = 1.5  # the kernel is exp(-SHARPNESS * distance / the mean distance)
RIDGE = 0.1

SHORTLIST = 16  # classes that are searched in full
SCOUTS = 8192  # rows searched to draw up the shortlist
SCALE_PAIRS = 4096
TILE = 8 * BLOCK  # rows whose distances stay in the cache until they are ranked


class LocalFit(NamedTuple):
    classes: np.ndarray  # queries x a few: every other class is fitted with 0
    fitted: np.ndarray
    gap: np.ndarray  # to the nearest row, in mean distances

    @property
    def misfit(self) -> np.ndarray:
        """The squared distance to the nearest one-hot target: 0 for a perfect fit, 1 far from everything."""
        return np.maximum(1 - 2 * self.fitted.max(axis=1, initial=0) + (self.fitted**2).sum(axis=1), 0)


@dataclass
class LocalKernel:
    """`rows` are sorted by class and shuffled within it; class c owns `starts[c]:starts[c + 1]`."""

    rows: np.ndarray
    starts: np.ndarray
    metric: int

    def __post_init__(self) -> None:
        # These may come from a file, and compiled code trusts them.
        if self.starts[0] != 0 or self.starts[-1] != len(self.rows) or np.diff(self.starts).min() < 1:
            raise InputError("the model is damaged: its classes do not match its rows")
        self.rows = padded(self.rows)

    @cached_property
    def mean_distance(self) -> float:
        # Multiples of two irrational numbers spread the pairs evenly, with no random state to keep.
        pairs = np.arange(SCALE_PAIRS)[:, None] * [0.7548776662466927, 0.5698402909980532] % 1 * len(self.rows)
        among = _among(self.rows, pairs.astype(np.uint32).reshape(-1, BLOCK), self.metric)
        firsts = np.arange(0, BLOCK, 2)
        return float(among[:, firsts, firsts + 1].mean(dtype=np.float64)) or 1.0

    def fit_around(self, queries: np.ndarray, favoured: np.ndarray) -> LocalFit:
        """`favoured` holds the flat places, among queries x classes, of a few that must be searched in full."""
        queries, count = padded(queries), len(self.starts) - 1
        if count > SHORTLIST:
            gaps = _class_gaps(queries, self.rows, *self._scouts, self.metric)
            gaps.put(favoured, -1)
            classes = np.sort(np.argpartition(gaps, SHORTLIST)[:, :SHORTLIST])
        else:
            classes = np.tile(np.arange(count), (len(queries), 1))
        searches = np.argsort(classes, axis=None, kind="stable")
        gaps, neighbours = _neighbours(queries, self.rows, self.starts, classes, searches, self.metric)
        chosen = np.arange(len(queries))[:, None], np.argsort(gaps[:, :, 0], axis=1, kind="stable")[:, :CLASSES]
        gaps, neighbours = (part[chosen].reshape(len(queries), -1) for part in (gaps, neighbours))
        rate = np.float32(-SHARPNESS / self.mean_distance)
        among = _among(self.rows, neighbours, self.metric)
        weights = _solve(np.exp(np.multiply(among, rate, out=among), out=among), np.exp(rate * gaps), gaps < np.inf)
        fitted = weights.reshape(len(queries), -1, NEIGHBOURS).sum(axis=2, dtype=np.float64)
        return LocalFit(classes[chosen], fitted, gaps[:, 0].astype(np.float64) / self.mean_distance)

    @cached_property
    def _scouts(self) -> tuple[np.ndarray, np.ndarray]:
        """The first rows of each class, and their classes. The last is repeated to fill a block."""
        shares = fair_shares(np.diff(self.starts), SCOUTS, least=2)
        classes = np.repeat(np.arange(len(shares)), shares)
        rows = spread(self.starts[:-1], shares)
        places = np.arange(len(rows) + -len(rows) % BLOCK).clip(max=len(rows) - 1)
        return rows[places].astype(np.uint32), classes[places].astype(np.uint32)


@njit(cache=True, nogil=True)
def _class_gaps(
    queries: np.ndarray, rows: np.ndarray, scouts: np.ndarray, classes: np.ndarray, metric: int
) -> np.ndarray:
    """The distance from each query to the nearest scout of each class."""
    gaps = np.full((len(queries), int(classes[-1]) + 1), np.inf, np.float32)
    asking, table = np.arange(len(queries)).astype(np.uint32), np.empty((len(queries), TILE), np.float32)
    for start in range(0, len(scouts), TILE):
        labels = classes[start : start + TILE]
        measure(queries, asking, rows, scouts[start : start + TILE], metric, table)
        for j in range(len(labels)):
            for query in range(len(queries)):
                gaps[query, labels[j]] = min(gaps[query, labels[j]], table[query, j])
    return gaps


@njit(cache=True, nogil=True)
def _neighbours(
    queries: np.ndarray, rows: np.ndarray, starts: np.ndarray, classes: np.ndarray, searches: np.ndarray, metric: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each query and each of its `classes`, the nearest distances and rows; infinity and 0 where too few.

    `searches` are the flat places in `classes`, sorted by class, so that a class's rows are read once for all queries.
    """
    count, labels = classes.shape[1], classes.ravel()
    gaps = np.full((len(labels), NEIGHBOURS), np.inf, np.float32)
    found = np.zeros((len(labels), NEIGHBOURS), np.uint32)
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
                farthest = gaps[slot, NEIGHBOURS - 1]
                for j in range(size):
                    gap = table[i, j]
                    if gap < farthest:
                        place = NEIGHBOURS - 1
                        while place and gap < gaps[slot, place - 1]:
                            gaps[slot, place], found[slot, place] = gaps[slot, place - 1], found[slot, place - 1]
                            place -= 1
                        gaps[slot, place], found[slot, place] = gap, tile + j
                        farthest = gaps[slot, NEIGHBOURS - 1]
        first += askers
    return gaps.reshape(len(queries), count, NEIGHBOURS), found.reshape(len(queries), count, NEIGHBOURS)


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
def _solve(kernels: np.ndarray, targets: np.ndarray, used: np.ndarray) -> np.ndarray:
    """For each query, solve (kernel + RIDGE) w = target by elimination, with w = 0 for the places not `used`.

    The kernels are overwritten. Only their lower triangles count, but whole rows are quicker to update.
    """
    size = targets.shape[1]
    weights, pivot = targets.copy(), np.empty(size, np.float32)
    for query in range(len(targets)):
        for k in range(size - 1, -1, -1):
            if not used[query, k]:
                continue
            scale = np.float32(1) / (kernels[query, k, k] + np.float32(RIDGE))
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
