"""Extreme value signatures (Schultheiss, Käding, Freytag and Denzler, "Finding the unknown", 2017).

A vector's signature marks its K largest values. A class's is that of its mean activation in an ordinary classifier.

    novelty(x) = 1 - max_c |signature(x) & signature(c)| / K

The paper sets no threshold. Its activations come from an ImageNet network, and these from the embedding layer.
Checked against the abstract and the survey only: the overlap as the measure, and K, are not confirmed.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    Count,
)
from kinsift.errors import SettingError
from kinsift.openset.detectors.detector import Detector, mean_by_class, unfitted
from kinsift.openset.methods.networks.classifier import Classifier
from kinsift.openset.recognizer import Recognition


@dataclass(kw_only=True)
class Signatures(Detector):
    top: Count

    signatures: np.ndarray = learned(unfitted)

    def _fit(self, values: np.ndarray, y: np.ndarray) -> None:
        if not 0 < self.top < values.shape[1]:
            raise SettingError(f"top must lie between 1 and {values.shape[1] - 1}, not {self.top}")
        self.signatures = self._signatures(mean_by_class(values, y))

    def _recognize(self, values: np.ndarray) -> Recognition:
        overlaps = self._signatures(values) @ self.signatures.T
        return Recognition(1 - overlaps.max(1).astype(np.float64) / self.top, overlaps.argmax(1))

    def _signatures(self, values: np.ndarray) -> np.ndarray:
        marks = np.zeros(values.shape, np.float32)
        np.put_along_axis(marks, np.argpartition(-values, self.top - 1, 1)[:, : self.top], 1, 1)
        return marks


@dataclass(kw_only=True)
class ExtremeValueSignatures(Classifier):
    dimension: Count = 256
    top: Count = 96

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.top >= self.dimension:
            raise SettingError(f"top must be below the dimension, {self.dimension}, not {self.top}")

    def new_detector(self) -> Detector:
        return Signatures(top=self.top)
