"""Distance to the nearest class mean (Hassen and Chan 2020)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinsift._util.fields import learned
from kinsift.openset.detectors.detector import Detector, mean_by_class, unfitted
from kinsift.openset.detectors.search import neighbours
from kinsift.openset.recognizer import Recognition


@dataclass(kw_only=True)
class Centroid(Detector):
    """The Euclidean distance to the nearest class mean (Hassen and Chan, "Learning a neural-network-based
    representation for open set recognition", 2020). It has no parameters.

    `fit` takes N x D embeddings and N labels. `novelty_score` and `predict_nearest` give one value a row.
    """

    means: np.ndarray = learned(unfitted)

    def _fit(self, values: np.ndarray, y: np.ndarray) -> None:
        self.means = mean_by_class(values.astype(np.float64), y)

    def _recognize(self, values: np.ndarray) -> Recognition:
        return Recognition(*neighbours(values, self.means))
