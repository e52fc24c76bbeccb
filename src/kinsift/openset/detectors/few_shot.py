"""Nearest neighbours that give a class of a few samples a chance beside classes of hundreds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinsift._util.fields import learned
from kinsift.openset.detectors.detector import unfitted
from kinsift.openset.detectors.knn import KNearest
from kinsift.openset.detectors.search import neighbours
from kinsift.openset.recognizer import Recognition

FEW, MANY = 30, 120
_QUERIES = 40  # of each large class
_MEASURED_CLASSES = 10
_CAUTION = 0.9


@dataclass(kw_only=True)
class FewShotNearest(KNearest):
    """A member lies far from a few samples of its class just because they are few. So distances to such a class shrink
    by as much as those to a large class grow when it is cut down to that size."""

    rank: int = learned(int)  # k, or the size of the smallest large class if that is less
    few: np.ndarray = learned(unfitted)
    few_classes: np.ndarray = learned(unfitted)
    stretches: np.ndarray = learned(unfitted)  # what the distance to each row of `few` is divided by

    def _fit(self, values: np.ndarray, y: np.ndarray) -> None:
        values, sizes = self._prepared(values), np.bincount(y)
        scarce = (sizes[y] < FEW) & (sizes.max() >= MANY)
        self.rank = min(self.k, int(sizes[y[~scarce]].min()))
        self.references, self.reference_classes = values[~scarce], y[~scarce]
        self.few, self.few_classes = values[scarce], y[scarce]
        large_classes = np.flatnonzero(sizes >= MANY)[:_MEASURED_CLASSES]
        large = [values[y == label] for label in large_classes]
        few_sizes = sizes[self.few_classes]
        stretch_by_size = {size: self._stretch(large, size) for size in np.unique(few_sizes)}
        self.stretches = np.array([stretch_by_size[size] for size in few_sizes])

    def _stretch(self, large: list[np.ndarray], size: int) -> float:
        to_whole, to_few = [], []
        for rows in large:
            queries, others = rows[:_QUERIES], rows[_QUERIES:]
            to_whole.append(neighbours(queries, others, self.rank)[0])
            to_few += [neighbours(queries, half[:size])[0] for half in np.array_split(others, 2)]
        growth = float(np.median(to_few) / max(np.median(to_whole), 1e-12))
        return max(1, _CAUTION * growth)

    def _recognize(self, values: np.ndarray) -> Recognition:
        values = self._prepared(values)
        novelty, closest = neighbours(values, self.references, self.rank)
        nearest = self.reference_classes[closest]
        for stretch in np.unique(self.stretches):
            rows = np.flatnonzero(self.stretches == stretch)
            distances, closest = neighbours(values, self.few[rows])
            nearest = np.where(distances / stretch < novelty, self.few_classes[rows[closest]], nearest)
            novelty = np.minimum(novelty, distances / stretch)
        return Recognition(novelty, nearest)
