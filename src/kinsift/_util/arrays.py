"""Small operations on sorted columns and on intervals."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def integers(values: Iterable[int] = ()) -> NDArray[np.int64]:
    return np.fromiter(values, np.int64)


def pairs(values: Iterable[tuple[int, int]] = ()) -> NDArray[np.int64]:
    return np.array(list(values), np.int64).reshape(-1, 2)


def distinct(*columns: NDArray) -> NDArray[np.int64]:
    """The sorted union. Sorting is several times faster here than the hashing of `np.unique`."""
    values = np.concatenate(columns)
    values.sort()
    fresh = np.ones(len(values), bool)
    fresh[1:] = values[1:] != values[:-1]
    return values[fresh].astype(np.int64, copy=False)


def distinct_pairs(left: NDArray, right: NDArray) -> NDArray[np.int64]:
    """The sorted, distinct rows. `left` is not negative."""
    if right.itemsize > 4:
        values = distinct(right)
        rows = distinct_pairs(left, values.searchsorted(right).astype(np.int32))
        return np.column_stack([rows[:, 0], values[rows[:, 1]]])
    lowest = np.iinfo(right.dtype).min
    keys = distinct(left.astype(np.int64) << 32 | right.astype(np.int64) - lowest)
    return np.column_stack([keys >> 32, (keys & 0xFFFFFFFF) + lowest])


def find(ascending: NDArray, values: NDArray) -> NDArray[np.int64]:
    """The index of each value, or -1."""
    if not len(ascending):
        return np.full(len(values), -1)
    index = np.minimum(ascending.searchsorted(values), len(ascending) - 1)
    return np.where(ascending[index] == values, index, -1)


def look_up(table: NDArray, keys: NDArray) -> NDArray[np.int64]:
    """For each key, its value in (key, value) rows sorted by key, or -1."""
    return np.append(table[:, 1], -1)[find(table[:, 0], keys)]


def sorted_rows(rows: NDArray) -> NDArray:
    return rows[np.argsort(rows[:, 0], kind="stable")]


def within(intervals: NDArray, values: NDArray) -> NDArray[np.bool_]:
    """Which values lie in any of the half-open (start, end) rows, which may overlap."""
    if not len(intervals):
        return np.zeros(len(values), bool)
    starts, ends = sorted_rows(intervals).T
    last = starts.searchsorted(values, "right") - 1
    return (last >= 0) & (values < np.maximum.accumulate(ends)[last])


def covered(size: int, starts: NDArray, ends: NDArray) -> NDArray[np.bool_]:
    """A mask over range(size) of the half-open intervals, which may overlap."""
    starts, ends = np.minimum(np.maximum(starts, 0), size), np.minimum(ends, size)
    order = np.argsort(starts, kind="stable")
    starts, ends = starts[order], np.maximum.accumulate(np.maximum(starts, ends)[order])
    edges = np.zeros(2 * len(starts) + 2, np.int64)
    edges[2::2], edges[-1] = ends, size
    edges[1:-1:2] = np.maximum(starts, edges[:-2:2])
    return (np.arange(len(edges) - 1) & 1).astype(bool).repeat(edges[1:] - edges[:-1])


def spread(starts: NDArray, counts: NDArray) -> NDArray[np.int64]:
    """range(start, start + count) for every pair, joined."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def places_in_runs(sizes: NDArray) -> NDArray[np.int64]:
    """range(size) for every size, joined."""
    return spread(np.zeros_like(sizes), sizes)


def rows_by_label(labels: NDArray) -> list[NDArray[np.int64]]:
    """The rows of each label that occurs, both in ascending order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
