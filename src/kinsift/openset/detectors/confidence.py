"""Scores read straight from logits. They need no fitting, which only lets them answer with labels."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from kinsift._util.setting_types import (
    Positive,
)
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.recognizer import Recognition


@dataclass(kw_only=True)
class Confidence(Detector):
    reads = "logits"
    needs_fit = False

    temperature: Positive = 1.0

    def _recognize(self, values: np.ndarray) -> Recognition:
        logits = values[:, : len(self.classes) or None].astype(np.float64)
        return Recognition(-self._confidence(logits / self.temperature), logits.argmax(1))

    @abstractmethod
    def _confidence(self, logits: np.ndarray) -> np.ndarray: ...


@dataclass(kw_only=True)
class MaxSoftmax(Confidence):
    """Minus the highest probability (Hendrycks and Gimpel, "A baseline for detecting misclassified and
    out-of-distribution examples in neural networks", 2017).

    `novelty_score` takes N x K logits and gives N scores. `fit` is needed only for `predict_nearest` to give labels.

    Parameters
    ----------
    temperature : what the logits are divided by before the softmax.
    """

    def _confidence(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits, 1).max(1)


@dataclass(kw_only=True)
class MaxLogit(Confidence):
    """Minus the highest logit (Hendrycks et al., "Scaling out-of-distribution detection for real-world settings",
    2022).

    `novelty_score` takes N x K logits and gives N scores. `fit` is needed only for `predict_nearest` to give labels.

    Parameters
    ----------
    temperature : what the logits are divided by. It scales the scores, and keeps their order.
    """

    def _confidence(self, logits: np.ndarray) -> np.ndarray:
        return logits.max(1)


@dataclass(kw_only=True)
class Energy(Confidence):
    """-T log sum exp(logits / T) (Liu et al., "Energy-based out-of-distribution detection", 2020).

    `novelty_score` takes N x K logits and gives N scores. `fit` is needed only for `predict_nearest` to give labels.

    Parameters
    ----------
    temperature : T.
    """

    def _confidence(self, logits: np.ndarray) -> np.ndarray:
        return self.temperature * logsumexp(logits, 1)
