"""min_c sqrt((z - mu[c])' S^-1 (z - mu[c])), with S the covariance within classes (Lee et al. 2018)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, lapack

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    Share,
)
from kinsift.openset.detectors.detector import Detector, mean_by_class, unfitted
from kinsift.openset.detectors.search import neighbours
from kinsift.openset.recognizer import Recognition

_CACHED_ROWS = 1024
_RIDGE = 1e-4  # of the mean variance: more than float32 sums can lose


@dataclass(kw_only=True)
class Mahalanobis(Detector):
    """The distance to the nearest class mean under the classes' shared covariance (Lee et al., "A simple unified
    framework for detecting out-of-distribution samples and adversarial attacks", 2018), on one layer and with no input
    perturbation.

    `fit` takes N x D embeddings and N labels. `novelty_score` and `predict_nearest` give one value a row.

    Parameters
    ----------
    shrinkage : the share of the covariance that is replaced by its mean variance. By default (D / N) squared, at most
        1: nothing with ample data, and a plain distance when the classes hold too few samples to show their shape.
    """

    shrinkage: Share | None = None

    whitening: np.ndarray = learned(unfitted)
    means: np.ndarray = learned(unfitted)

    def _fit(self, values: np.ndarray, y: np.ndarray) -> None:
        means = mean_by_class(values, y)
        width = values.shape[1]
        covariance = np.zeros((width, width))
        for start in range(0, len(y), _CACHED_ROWS):
            residuals = means.take(y[start : start + _CACHED_ROWS], 0)
            residuals -= values[start : start + _CACHED_ROWS]
            covariance += residuals.T @ residuals
        degrees_of_freedom = max(len(y) - len(means), 1)
        share = min(1, width / degrees_of_freedom) ** 2 if self.shrinkage is None else self.shrinkage
        mean_variance = covariance.trace() / width or len(y)
        covariance *= 1 - share
        covariance[np.diag_indices(width)] += max(share, _RIDGE) * mean_variance
        inverse_root, _ = lapack.dtrtri(cholesky(covariance / len(y)))
        self.whitening = inverse_root.astype(values.dtype)
        self.means = means @ self.whitening

    def _recognize(self, values: np.ndarray) -> Recognition:
        return Recognition(*neighbours(values @ self.whitening, self.means))
