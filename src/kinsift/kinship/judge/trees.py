"""Boosted decision trees as three arrays, which need only NumPy to run."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Trees(NamedTuple):
    """Each row is a full binary tree, level by level: node `n` leads to `2n + 1` and `2n + 2`.

    A node asks whether one entry is above its threshold. The entries are the facts twice over: first with what is
    missing as the lowest value, then as the highest.
    """

    entries: NDArray[np.int16]
    thresholds: NDArray[np.float32]
    leaves: NDArray[np.float32]

    def log_odds(self, facts: np.ndarray) -> float:
        is_missing = np.isnan(facts)
        values = np.append(np.where(is_missing, -np.inf, facts), np.where(is_missing, np.inf, facts))
        count, forks = self.entries.shape
        firsts, nodes = np.arange(0, count * forks, forks), np.zeros(count, np.intp)
        for _ in range(forks.bit_length()):
            places = firsts + nodes
            nodes = 2 * nodes + 1 + (values[self.entries.take(places)] > self.thresholds.take(places))
        return float(self.leaves[np.arange(count), nodes - forks].sum(dtype=np.float64))
