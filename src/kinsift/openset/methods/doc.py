"""DOC (Shu, Xu and Liu, "Deep open classification of text documents", 2017).

Each class has a one-against-the-rest sigmoid, and the novelty is minus the highest logit. A Gaussian is fitted to
the probabilities p of a class's own samples together with their mirror images 2 - p, and the published rule rejects a
sample that lies below every class's threshold

    t_k = max(0.5, 1 - alpha * sigma_k)

The paper's network reads text; any encoder serves here. Checked against the authors' code, whose example takes an alpha
of 1, and tests only the threshold of the class with the highest probability.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    NonNegative,
)
from kinsift.openset.detectors.detector import Detector, unfitted
from kinsift.openset.methods.networks.classifier import Classifier, one_hot
from kinsift.openset.recognizer import Recognition

# Sigmoids start by saying no. A short run cannot move a bias this far, and would leave open space claimed.
REJECTING_BIAS = -5.0


def one_vs_rest_loss(logits: Tensor, y: Tensor) -> Tensor:
    """Summed over the classes and averaged over the batch."""
    return binary_cross_entropy_with_logits(logits, one_hot(y, logits.shape[1]), reduction="sum") / len(y)


@dataclass(kw_only=True)
class Sigmoids(Detector):
    """Without an `alpha`, every threshold is 0.5."""

    reads = "logits"

    alpha: NonNegative | None = 3.0
    thresholds: np.ndarray = learned(unfitted)

    def _fit(self, values: np.ndarray, y: np.ndarray) -> None:
        shortfalls = expit(-values[np.arange(len(y)), y].astype(np.float64))
        sigmas = np.sqrt(np.bincount(y, shortfalls**2) / np.bincount(y))
        self.thresholds = np.maximum(0.5, 0 * sigmas if self.alpha is None else 1 - self.alpha * sigmas)

    def _recognize(self, values: np.ndarray) -> Recognition:
        logits = values.astype(np.float64)
        return Recognition(-logits.max(1), logits.argmax(1), published_rejects=(expit(logits) < self.thresholds).all(1))


@dataclass(kw_only=True)
class DeepOpenClassifier(Classifier):
    alpha: NonNegative = 3.0

    @property
    def initial_bias(self) -> float:
        return REJECTING_BIAS

    def criterion(self, logits: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        return one_vs_rest_loss(logits, y)

    def new_detector(self) -> Detector:
        return Sigmoids(alpha=self.alpha)
