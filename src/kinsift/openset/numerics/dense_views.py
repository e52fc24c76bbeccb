"""Narrow, dense views of a table that may be wide and sparse."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kinsift.openset.recognizer import Vectors

NARROWEST, WIDEST = 512, 2048
PER_CLASS = 96  # more classes need more columns to cover them, and a finer sketch to part them
VIEW_CELLS = 1 << 25
FEWEST_TELLING = 1024
MOST_BY_CHANCE = 0.95  # so that every column that differs keeps some weight


@dataclass
class Columns:
    """The columns that tell the classes apart best, and a sketch of them all."""

    width: int
    slots: int  # in the sketch
    telling: np.ndarray  # best first
    weights: np.ndarray  # of the first of them

    @classmethod
    def choose(cls, x: Vectors, y: np.ndarray) -> Columns:
        """Rank columns by the share of their variance that lies between classes, each class counting once.

        What small classes would put there by chance is taken off, or rare columns would crowd out the telling ones.
        """
        sizes = np.bincount(y)
        averaging = sparse.csr_array(((1 / sizes[y]).astype(np.float32), (y, np.arange(len(y)))))
        means = averaging @ x
        centre = means.mean(axis=0, dtype=np.float64)
        squared_means, mean_squares = means * means, averaging @ (x * x)
        between = np.maximum(squared_means.mean(axis=0, dtype=np.float64) - centre**2, 0)
        total = np.maximum(mean_squares.mean(axis=0, dtype=np.float64) - centre**2, between)
        # A class's mean errs by its variance / its size. That is taken from the class itself, where it has two rows.
        of_class = (1 - 1 / len(sizes)) / len(sizes) / np.maximum(sizes - 1, 1)
        between -= np.minimum(of_class @ (mean_squares - squared_means), MOST_BY_CHANCE * between).clip(0)
        total += 1e-3 * total.mean() + 1e-30
        share = between / total if len(sizes) > 1 else total / (total + 1e-3 * total.mean())
        slots = max(NARROWEST, min(PER_CLASS * len(sizes), VIEW_CELLS // len(y), WIDEST))
        telling = np.argsort(-share, kind="stable")[: max(slots, FEWEST_TELLING)]
        weights = (share / np.sqrt(total))[telling[:slots]]
        return cls(x.shape[1], slots, telling, weights.astype(np.float32))

    def select(self, x: Vectors) -> np.ndarray:
        return _dense(x.take(self.telling, axis=1) if isinstance(x, np.ndarray) else x[:, self.telling])

    def weigh(self, selected: np.ndarray) -> np.ndarray:
        return selected[:, : len(self.weights)] * self.weights

    def sketch(self, x: Vectors) -> np.ndarray:
        """A count sketch (Charikar et al., 2002), which keeps Euclidean distances to within a few percent."""
        return _dense(x if self.width <= self.slots else x @ self._folding)

    @cached_property
    def _folding(self) -> sparse.csr_array:
        # RandomState, unlike Generator, promises the same numbers in every release of NumPy.
        random = np.random.RandomState(0)
        signs = (2 * random.randint(2, size=self.width) - 1).astype(np.float32)
        slots = random.permutation(self.width) % self.slots
        return sparse.csr_array((signs, slots, np.arange(self.width + 1)), shape=(self.width, self.slots))


def _dense(x: Vectors) -> np.ndarray:
    return np.require(x if isinstance(x, np.ndarray) else x.toarray(), np.float32, ["C", "W"])
