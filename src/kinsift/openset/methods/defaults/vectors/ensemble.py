"""What the default learns from one set of rows: a forest, and the views in which the local kernels compare rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinsift.openset.methods.defaults.vectors.forest import Forest
from kinsift.openset.numerics.dense_views import Columns
from kinsift.openset.numerics.distances import MANHATTAN, MISMATCHES, SQUARED
from kinsift.openset.numerics.whitening import Whitening
from kinsift.openset.recognizer import Vectors

FOREST_WORK = 5e8  # a second or two; it also bounds the model's size
METRICS = {"weighted": MANHATTAN, "leaves": MISMATCHES, "plain": SQUARED, "whitened": SQUARED}  # by view


@dataclass
class Ensemble:
    """It has learned `rows` of `x`. That is the whole training set, so that a model file holds it once.

    Class `classes[c]` owns `rows[starts[c]:starts[c + 1]]`.
    """

    x: Vectors
    rows: np.ndarray
    classes: np.ndarray
    starts: np.ndarray
    columns: Columns
    forest: Forest
    whitening: Whitening | None = None
    leaves_as_bytes: bool = True  # then one pair in 256 is taken for the same, and twice as many are compared at once

    @classmethod
    def fit(
        cls, x: Vectors, labels: np.ndarray, rows: np.ndarray, trees: int, whiten: bool, rng: np.random.Generator
    ) -> Ensemble:
        """`rows` must be sorted by class."""
        classes, first_rows, y = np.unique(labels[rows], return_index=True, return_inverse=True)
        starts = np.append(first_rows, len(rows))
        learned = x[rows]
        columns = Columns.choose(learned, y)
        selected = columns.select(learned)
        forest = Forest.grow(selected, y, trees, rng, FOREST_WORK)
        whitening = Whitening.fit(columns.weigh(selected), starts) if whiten else None
        return cls(x, rows, classes, starts, columns, forest, whitening)

    def __deepcopy__(self, _: object) -> Ensemble:
        return self  # large, and never changed

    def views(self, x: Vectors) -> dict[str, np.ndarray]:
        """The rows in each view of METRICS that this ensemble has, and the leaves that they have `reached`."""
        selected = self.columns.select(x)
        reached = self.forest.leaves(selected)
        views = {
            "reached": reached,
            "weighted": self.columns.weigh(selected),
            "leaves": reached.astype(self._leaf_type),
            "plain": self.columns.sketch(x),
        }
        if self.whitening:
            views["whitened"] = self.whitening.directions(views["weighted"])
        return views

    @cached_property
    def _leaf_type(self) -> type:
        """The narrower, the more leaves are compared at once. It must also hold a count of the trees."""
        if self.leaves_as_bytes and len(self.forest.roots) < 1 << 8:
            return np.uint8
        tree_sizes = np.diff(self.forest.roots, append=len(self.forest.column))
        largest = max(tree_sizes.max(), len(tree_sizes))
        return np.uint16 if largest < 1 << 16 else np.uint32
