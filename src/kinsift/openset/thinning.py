"""Which rows to keep of more than a method can use."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kinsift._util.arrays import places_in_runs, rows_by_label

FEWEST_OF_A_CLASS = 4
# Of a class's quota, the part that goes to rows unlike any other that is kept. The rest is a random sample.
LEAST_FOR_COVERAGE, MOST_FOR_COVERAGE = 1 / 8, 7 / 8
FEWEST_FOR_COVERAGE = 16  # rows, which matters where a quota is small
VARIANT_DISTANCE = 1.5  # times the usual distance to a kept row: a row this far from them is a variant of its own


class Kept(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray  # how many distinct rows each stands for


def fair_shares(sizes: np.ndarray, total: int, least: int) -> np.ndarray:
    """Cut the largest sizes down to one level, never below `least`, until all add up to at most `total`."""
    ordered = np.sort(sizes)
    levels = (total - (np.cumsum(ordered) - ordered)) // np.arange(len(sizes), 0, -1)
    too_large = ordered > levels
    return np.minimum(sizes, max(least, levels[too_large.argmax()])) if too_large.any() else sizes


def by_class(rows: np.ndarray, y: np.ndarray, total: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """A fair sample of `rows`, with at most `most` of a class, sorted by class and shuffled within it."""
    return first_of_each_class(rng.permutation(rows), y, total, most)


def class_quotas(sizes: np.ndarray, total: int, most: int) -> np.ndarray:
    """Each class's fair share of `total`, and at most `most`."""
    return fair_shares(np.minimum(sizes, most), total, FEWEST_OF_A_CLASS)


def first_of_each_class(rows: np.ndarray, y: np.ndarray, total: int, most: int) -> np.ndarray:
    """Each class's quota from the front of `rows`. Sorted by class."""
    return within_quotas(rows, y, class_quotas(np.bincount(y[rows]), total, most))


def within_quotas(rows: np.ndarray, y: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """The first `quotas[c]` of `rows` in each class c. Sorted by class."""
    rows = rows[np.argsort(y[rows], kind="stable")]
    return rows[places_in_runs(np.bincount(y[rows])) < quotas[y[rows]]]


def by_coverage(points: np.ndarray, y: np.ndarray, digests: np.ndarray, total: int, most: int) -> Kept:
    """Each class's quota of rows, with a representative of every distinct variant. Sorted by class, then by digest.

    `points` sketch the rows, and `digests` are hashes of them. So the choice goes by content: the order of the rows
    makes no difference, and a few more rows change little.
    """
    order = np.lexsort((digests, y))
    quotas = class_quotas(np.bincount(y), total, most)
    weights = np.ones(len(y))
    for places in rows_by_label(y[order]):
        rows = order[places]
        quota = quotas[y[rows[0]]]
        if len(rows) > quota:
            weights[rows] = _weights_in_class(points[rows], digests[rows], quota)
    kept = order[weights[order] > 0]
    return Kept(kept, weights[kept])


def _weights_in_class(points: np.ndarray, digests: np.ndarray, quota: int) -> np.ndarray:
    """For rows sorted by digest, how many each stands for: 0 if it is left out."""
    is_copy = np.append(False, digests[1:] == digests[:-1])
    distinct = np.flatnonzero(~is_copy)
    weights = np.zeros(len(digests))
    if len(distinct) <= quota:
        weights[distinct] = 1
        weights[np.flatnonzero(is_copy)[: quota - len(distinct)]] = 1
        return weights
    representatives = distinct[_representatives(points[distinct], quota)]
    others = np.setdiff1d(distinct, representatives, assume_unique=True)
    sampled = others[: quota - len(representatives)]
    weights[representatives] = 1
    weights[sampled] = len(others) / len(sampled)
    return weights


def _representatives(points: np.ndarray, quota: int) -> np.ndarray:
    from kinsift.openset.numerics.cover import farthest_first

    most = int(MOST_FOR_COVERAGE * quota)
    if not most:
        return np.empty(0, int)
    centres, squared_radii, squared_gaps = farthest_first(points, most)
    usual = np.median(np.delete(squared_gaps, centres))
    variants = np.flatnonzero(squared_radii > VARIANT_DISTANCE**2 * usual)
    return centres[: max(variants[-1] + 1, int(LEAST_FOR_COVERAGE * quota), FEWEST_FOR_COVERAGE)]
