"""Splits that hold whole families out, keep duplicates together and, given dates, test on the future."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kinsift._util.arrays import places_in_runs

UNKNOWN_PARTS = 3  # each split holds out one such part of the families
TEST_SHARE = 0.25


@dataclass(frozen=True)
class Split:
    """Row numbers. A test sample is unknown if its family has no training sample."""

    train: np.ndarray
    test: np.ndarray


def one_per_group(families: np.ndarray, groups: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The first row, in `order`, of each family within each group of duplicates."""
    pairs = groups[order].astype(np.int64) * (families.max() + 1) + families[order]
    return order[np.sort(np.unique(pairs, return_index=True)[1])]


def time_cutoff(dates: np.ndarray) -> str:
    """The first date of the test period, which holds about the latest quarter of the samples."""
    distinct, counts = np.unique(dates, return_counts=True)
    later = 1 - (np.cumsum(counts) - counts) / len(dates)
    later[0] = np.inf  # the earliest date would leave nothing to train on
    return str(distinct[np.argmin(np.abs(later - TEST_SHARE))])


def make_splits(
    families: np.ndarray, groups: np.ndarray, late: np.ndarray | None, count: int, seed: int
) -> list[Split]:
    """Up to `count` splits: those with no known or no unknown test sample are dropped.

    Families are numbers. For a split by time, `late` marks the samples of the test period.
    """
    rng = np.random.default_rng(seed)
    splits = []
    for _, held_out in zip(range(count), _held_out_families(np.unique(families), rng), strict=False):
        unknown = np.isin(families, held_out)
        if late is None:
            test = np.isin(groups, groups[unknown | _share_of_each_family(families, rng)])
            train = ~test
        else:
            train = ~late & ~unknown
            test = late & ~np.isin(groups, groups[train])
        known = np.isin(families[test], families[train])
        if known.any() and not known.all() and len(np.unique(families[train])) > 1:
            splits.append(Split(np.flatnonzero(train), np.flatnonzero(test)))
    return splits


def _held_out_families(names: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Every family takes its turn before any takes a second."""
    while True:
        yield from np.array_split(rng.permutation(names), UNKNOWN_PARTS)


def _share_of_each_family(families: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A family of one sample keeps it for training; any other gives at least one."""
    order = np.lexsort((rng.random(len(families)), families))
    sizes = np.bincount(families)
    quotas = np.where(sizes > 1, np.maximum(np.round(sizes * TEST_SHARE), 1), 0)
    places = places_in_runs(sizes)
    chosen = np.empty(len(order), bool)
    chosen[order] = places < quotas[families[order]]
    return chosen
