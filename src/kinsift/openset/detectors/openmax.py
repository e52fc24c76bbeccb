"""OpenMax (Bendale and Boult 2016).

Each class has a mean logit vector and a Weibull model of its largest distances to it. The logit of rank r = 0, 1, ...
below `alpha` gives the share (1 - r / alpha) * cdf(distance) of itself to an unknown class. The score is that class's
probability, and the published rule rejects a sample when that class wins. Departure: the logits before revision name
the nearest class, since revision would hand a sample in its class's tail to another.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import softmax

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    Count,
)
from kinsift.openset.detectors.detector import Detector, mean_by_class, unfitted
from kinsift.openset.numerics.extreme_values import WeibullTails
from kinsift.openset.recognizer import Recognition


@dataclass(kw_only=True)
class OpenMax(Detector):
    """The probability of OpenMax's unknown class (Bendale and Boult, "Towards open set deep networks", 2016).

    `fit` takes N x K logits and N labels. `novelty_score` and `predict_nearest` give one value a row.
    A class's model comes from its rightly classified samples, or from all of them where none is.

    Parameters
    ----------
    tail : how many of a class's largest distances its Weibull model is fitted to.
    alpha : how many of a sample's highest logits are revised.
    distance : "eucos", the authors' choice, is Euclidean / 200 + cosine. The other is "euclidean".
    """

    reads = "logits"

    tail: Count = 20
    alpha: Count = 3
    distance: Literal["eucos", "euclidean"] = "eucos"

    means: np.ndarray = learned(unfitted)
    tails: WeibullTails | None = learned()

    def _fit(self, values: np.ndarray, y: np.ndarray) -> None:
        right = values.argmax(1) == y
        class_has_none_right = (np.bincount(y, right) == 0)[y]
        kept = np.flatnonzero(right | class_has_none_right)
        kept = kept[y[kept].argsort(kind="stable")]
        values, y = values[kept].astype(np.float64), y[kept]
        self.means = mean_by_class(values, y)
        by_class = np.split(self._distances(values, y), np.bincount(y).cumsum()[:-1])
        self.tails = WeibullTails.fit(by_class, self.tail)

    def _recognize(self, values: np.ndarray) -> Recognition:
        revised, unknown = self.revise(values)
        novelty = softmax(np.column_stack([unknown, revised]), 1)[:, 0]
        nearest = values[:, : len(self.means)].argmax(1)
        return Recognition(novelty, nearest, published_rejects=unknown > revised.max(1))

    def revise(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The activations before the softmax: the known classes', and the unknown class's."""
        assert self.tails is not None
        values = values.astype(np.float64)
        revised = values[:, : len(self.means)].copy()
        unknown = np.zeros(len(values))
        rows = np.arange(len(values))
        alpha = min(self.alpha, len(self.means))
        ranked_classes = np.argsort(-revised, 1, kind="stable")[:, :alpha]
        for rank, top in enumerate(ranked_classes.T):
            extremeness = self.tails.cdf(self._distances(values, top), top)
            moved = values[rows, top] * (1 - rank / alpha) * extremeness
            revised[rows, top] -= moved
            unknown += moved
        return revised, unknown

    def _distances(self, values: np.ndarray, classes: np.ndarray) -> np.ndarray:
        means = self.means[classes]
        euclidean = np.linalg.norm(values - means, axis=1)
        if self.distance == "euclidean":
            return euclidean
        lengths = np.linalg.norm(values, axis=1) * np.linalg.norm(self.means, axis=1)[classes]
        return euclidean / 200 + 1 - np.einsum("ij,ij->i", values, means) / np.maximum(lengths, 1e-12)
