"""Distance to the k-th nearest training embedding (Sun et al. 2022)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    Count,
)
from kinsift.errors import SettingError
from kinsift.openset.detectors.detector import Detector, unfitted
from kinsift.openset.detectors.search import neighbours
from kinsift.openset.recognizer import Recognition


@dataclass(kw_only=True)
class KNearest(Detector):
    """The distance to the k-th nearest training embedding (Sun et al., "Out-of-distribution detection with deep nearest
    neighbors", 2022). The nearest one names the class.

    `fit` takes N x D embeddings and N labels. `novelty_score` and `predict_nearest` give one value a row.

    Parameters
    ----------
    k : the paper takes 50. The default lets a class of one sample be recognised.
    normalize : whether rows are scaled to unit length first, as in the paper. Without it, far points score high.
    """

    k: Count = 1
    normalize: bool = False

    references: np.ndarray = learned(unfitted)
    reference_classes: np.ndarray = learned(unfitted)

    def _fit(self, values: np.ndarray, y: np.ndarray) -> None:
        if self.k > len(values):
            raise SettingError(f"k must lie between 1 and the number of samples, {len(values)}, not {self.k}")
        self.references, self.reference_classes = self._prepared(values), y

    def _recognize(self, values: np.ndarray) -> Recognition:
        distances, nearest = neighbours(self._prepared(values), self.references, self.k)
        return Recognition(distances, self.reference_classes[nearest])

    def _prepared(self, values: np.ndarray) -> np.ndarray:
        if not self.normalize:
            return values.copy()
        lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
        return values / np.maximum(lengths, 1e-12)[:, None]
