"""Finds rows that are all but copies of one another. Held out apart, they would flatter a model.

A clump is a set of rows of one class that lie far closer to each other than to the rest of it. The test is a ratio,
so it holds at any scale and in any number of dimensions.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kinsift._util.arrays import rows_by_label

BLOCK = 512  # rows that are compared with each other
ISOLATION = 3  # the next row is this many times as far as a clump's own
ISOLATION_OF_WHOLE = 16  # a clump that holds much of its class needs that share of this
FEW_COPIES = 16
LARGE_CLUMP = 8
CLUMPS_TRIED = 50


def with_near_duplicates(points: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The groups of duplicates, joined where they are near-duplicates. `points` sketch the rows."""
    _, first_rows, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    points, y = points[first_rows].astype(np.float64), y[first_rows]
    classes = rows_by_label(y)
    # What a class that is one clump is measured against: the distance between two rows of a fairly varied class.
    # Where every class is a sample and a few copies, none is varied, and only the distance between classes is left.
    usual_distance = float(np.quantile([_mean_distance(points[rows]) for rows in classes], 0.75))
    between_classes = _mean_distance(np.array([points[rows].mean(axis=0) for rows in classes]))

    clump = np.arange(len(y))  # each is named by one of its rows
    for rows in classes:
        beyond = max(usual_distance, between_classes / 2) if len(rows) <= FEW_COPIES else usual_distance
        for block in _blocks(points, rows):
            clump[block] = block[_clumps(points[block], len(rows), beyond if len(block) == len(rows) else 0)]
    sizes = np.bincount(clump, minlength=len(y))
    for rows in classes:
        large = rows[sizes[rows] > LARGE_CLUMP]
        if _are_unrelated(large[:CLUMPS_TRIED], points, y, clump, len(classes)):
            variants = rows[np.isin(clump[rows], large)]
            clump[variants] = variants
    return np.unique(clump, return_inverse=True)[1][group_of_row]


def _mean_distance(points: np.ndarray) -> float:
    """The root of the mean squared distance between two of them."""
    return float(np.sqrt(2 * points.var(axis=0).sum()))


def _blocks(points: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the rows along their widest column until they are few. A cut seldom runs through a clump."""
    if len(rows) <= BLOCK:
        yield rows
        return
    values = points[rows]
    order = np.argsort(values[:, values.var(axis=0).argmax()], kind="stable")
    for half in np.array_split(rows[order], 2):
        yield from _blocks(points, half)


def _clumps(points: np.ndarray, class_size: int, beyond: float) -> np.ndarray:
    """For each point, the first point of its clump. `beyond` stands for the distance to the next point after all."""
    count = len(points)
    squared = _squared_distances(points, points)
    ascending = np.sort(squared, axis=1)
    following = np.column_stack([ascending[:, 1:], np.full(count, beyond**2)])
    isolation = np.maximum(ISOLATION, ISOLATION_OF_WHOLE * np.arange(1, count + 1) / class_size)
    ends_clump = following > isolation**2 * ascending
    squared_radii = np.where(ends_clump, ascending, 0).max(axis=1)
    if not squared_radii.any():
        return np.arange(count)
    links = sparse.csr_array(squared <= squared_radii[:, None])
    _, first, clump = np.unique(connected_components(links, directed=False)[1], return_index=True, return_inverse=True)
    return first[clump]


def _are_unrelated(leaders: np.ndarray, points: np.ndarray, y: np.ndarray, clump: np.ndarray, n_classes: int) -> bool:
    """Whether these large clumps of one class are about as near to other classes as to their own.

    They are then variants, which only their own members can teach. Holding one out whole would make a stranger of it,
    and a threshold that lets it pass would name every stranger.
    """
    if not len(leaders) or n_classes < 2 or (clump[y == y[leaders[0]]] == leaders[0]).all():
        return False
    squared = _squared_distances(points[leaders], points)
    squared[leaders[:, None] == clump] = np.inf
    nearest_is_own = y[squared.argmin(axis=1)] == y[leaders]
    chance = 1 / n_classes
    return bool(nearest_is_own.mean() < (1 + chance) / 2)


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = first - first[0], second - first[0]  # near the origin, less is lost to rounding
    lengths = [np.einsum("ij,ij->i", each, each) for each in (first, second)]
    squared = lengths[0][:, None] + lengths[1] - 2 * first @ second.T
    squared[squared < 1e-12 * lengths[0][:, None]] = 0  # the rest of a point's distance to itself
    return squared
