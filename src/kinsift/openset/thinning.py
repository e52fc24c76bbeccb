"""Which rows to keep of more than a method can use."""

from __future__ import annotations

import numpy as np

from kinsift._util.arrays import places_in_runs


def fair_shares(sizes: np.ndarray, total: int, least: int) -> np.ndarray:
    """Cut the largest sizes down to one level, never below `least`, until all add up to at most `total`."""
    ordered = np.sort(sizes)
    levels = (total - (np.cumsum(ordered) - ordered)) // np.arange(len(sizes), 0, -1)
    too_large = ordered > levels
    return np.minimum(sizes, max(least, levels[too_large.argmax()])) if too_large.any() else sizes


def by_class(rows: np.ndarray, y: np.ndarray, total: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """A fair sample of `rows`, with at most `most` of a class, sorted by class and shuffled within it."""
    return first_of_each_class(rng.permutation(rows), y, total, most)


def first_of_each_class(rows: np.ndarray, y: np.ndarray, total: int, most: int) -> np.ndarray:
    """Each class's fair share of `total`, and at most `most`, from the front of `rows`. Sorted by class."""
    rows = rows[np.argsort(y[rows], kind="stable")]
    sizes = np.bincount(y[rows])
    ranks = places_in_runs(sizes)
    return rows[ranks < fair_shares(np.minimum(sizes, most), total, least=4)[y[rows]]]
