"""Distance to the k-th nearest training embedding (Sun et al. 2022)."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from kinsift.errors import InputError
from kinsift.openset.detectors.detector import Detector, unfitted
from kinsift.openset.detectors.search import neighbours
from kinsift.openset.recognizer import Recognition


@dataclass(kw_only=True)
class KNearest(Detector):
    """The nearest embedding names the class. The paper scales rows to unit length (`normalize`) and takes k = 50.

    The defaults differ, so that families of one sample work and far points score high.
    """

    k: int = 1
    normalize: bool = False
    references: np.ndarray = field(default_factory=unfitted, repr=False)
    reference_classes: np.ndarray = field(default_factory=unfitted, repr=False)

    def _fit(self, values: np.ndarray, y: np.ndarray) -> None:
        if not 1 <= self.k <= len(values):
            raise InputError(f"k must lie between 1 and the number of samples, {len(values)}, not {self.k}")
        self.references, self.reference_classes = self._prepared(values), y

    def _recognize(self, values: np.ndarray) -> Recognition:
        distances, nearest = neighbours(self._prepared(values), self.references, self.k)
        return Recognition(distances, self.reference_classes[nearest])

    def _prepared(self, values: np.ndarray) -> np.ndarray:
        if not self.normalize:
            return values.copy()
        return values / np.maximum(np.sqrt(np.einsum("ij,ij->i", values, values)), 1e-12)[:, None]
