"""The chance that the nearest class is the right one, for a sample of a known class.

It is a logistic curve in a sample's margin and novelty (Platt, 1999), fitted to held-out samples. A Gaussian prior
keeps it sensible where those are few, or were all named rightly.
"""

from __future__ import annotations

import numpy as np

# Of the intercept, the margin and the novelty in standard deviations. A tie is a toss-up, and a wide margin is sure.
PRIOR_MEAN = np.array([0.0, 6.0, 0.0])
PRIOR_DEVIATION = np.array([1.5, 3.0, 1.0])
NEWTON_STEPS = 50
PLAIN_MARGIN = 0.5  # stands in where a method gives none


def fit_curve(novelty: np.ndarray, margins: np.ndarray | None, right: np.ndarray) -> np.ndarray:
    """The coefficients of 1, the margin and the novelty in the log-odds that a name is right."""
    if not len(novelty):
        return PRIOR_MEAN.copy()
    centre, spread = novelty.mean(), novelty.std() or 1.0
    features = _features((novelty - centre) / spread, margins)
    precision = PRIOR_DEVIATION**-2
    # Half a Newton step, from a flat curve: a full one can overshoot where nearly all names are right.
    coefficients = np.zeros(len(PRIOR_MEAN))
    for _ in range(NEWTON_STEPS):
        chances = expit(features @ coefficients)
        gradient = features.T @ (chances - right) + precision * (coefficients - PRIOR_MEAN)
        curvature = (features.T * chances * (1 - chances)) @ features + np.diag(precision)
        coefficients -= np.linalg.solve(curvature, gradient) / 2
    intercept, by_margin, by_novelty = coefficients.round(6).tolist()
    by_novelty = min(by_novelty, 0) / spread  # a more novel sample is never a surer one
    return np.array([intercept - by_novelty * centre, by_margin, by_novelty])


def expit(log_odds: np.ndarray) -> np.ndarray:
    """SciPy's takes a tenth of a short command's time to import."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-log_odds))


def confidence(curve: np.ndarray, novelty: np.ndarray, margins: np.ndarray | None) -> np.ndarray:
    return expit((_features(novelty, margins) * curve).sum(axis=1))


def _features(novelty: np.ndarray, margins: np.ndarray | None) -> np.ndarray:
    margins = np.full(len(novelty), PLAIN_MARGIN) if margins is None else margins
    return np.column_stack([np.ones(len(novelty)), margins, novelty.clip(-1e30, 1e30)])
