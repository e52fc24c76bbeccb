"""Keeping samples that lie far from all training data from being named.

Many scores do not grow with that distance. A ReLU network is surest of the samples that lie farthest away (Hein,
Andriushchenko and Bitterwolf 2019), bounded units fall silent, and a forest's outermost leaves have no end.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinsift._util.fields import learned
from kinsift.openset.detectors.detector import mean_by_class
from kinsift.openset.detectors.search import neighbours
from kinsift.openset.numerics.dense_views import Columns
from kinsift.openset.recognizer import Vectors
from kinsift.openset.training.samples import blocks, flat

_TYPICAL_QUANTILE, _MARGIN = 0.99, 2.0
_MEASURED_ROWS, _FEWEST_OF_A_CLASS = 10_000, 20
_BLOCK = 4096


@dataclass(kw_only=True)
class DistanceGuarded:
    """A method in which a sample beyond a radius from every class mean scores above all held-out samples.

    Within the radius, the method's own score stands.
    """

    distance_guard: bool = True

    guard_columns: Columns | None = learned()  # whose sketch keeps the distances of wide rows
    guard_means: np.ndarray | None = learned()
    guard_radius: float = learned(float)
    guard_floor: float = learned(float)  # the highest held-out score

    def fit_guard(self, points: Vectors, y: np.ndarray, held_out_scores: np.ndarray) -> None:
        if not self.distance_guard:
            return
        share = np.maximum(_MEASURED_ROWS / len(y), _FEWEST_OF_A_CLASS / np.bincount(y)[y])
        rows = np.flatnonzero(np.random.default_rng(0).random(len(y)) < share)
        points, y = flat(points[rows]), y[rows]
        self.guard_columns = Columns.choose(points, y)
        sketch = self.guard_columns.sketch(points)
        self.guard_means = mean_by_class(sketch, y)
        class_radius = np.quantile(neighbours(sketch, self.guard_means)[0], _TYPICAL_QUANTILE)
        # Tight classes, or classes of one sample, must not make every other sample far.
        whole_radius = np.sqrt(sketch.var(0, np.float64).sum())
        self.guard_radius = float(max(_MARGIN * class_radius, whole_radius, np.finfo(np.float32).eps))
        self.guard_floor = float(held_out_scores.max())

    def guarded(self, points: Vectors, novelty: np.ndarray) -> np.ndarray:
        """The scores, with those of far points raised."""
        if self.guard_columns is None or self.guard_means is None:
            return novelty
        radii = np.empty(len(novelty))
        for block in blocks(len(novelty), _BLOCK):
            sketch = self.guard_columns.sketch(flat(points[block]))
            radii[block] = neighbours(sketch, self.guard_means)[0] / self.guard_radius
        return np.where(radii > 1, np.maximum(novelty, self.guard_floor + radii), novelty)
