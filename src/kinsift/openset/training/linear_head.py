"""A classifier on frozen embeddings."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

_MOST_PER_CLASS = 500


@dataclass(frozen=True)
class LinearHead:
    """Logistic regression in which every class weighs the same, so that a family of one sample can win."""

    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def fit(cls, embeddings: np.ndarray, y: np.ndarray) -> LinearHead:
        from sklearn.linear_model import LogisticRegression

        counts = np.bincount(y)
        if len(counts) == 1:
            return cls(embeddings.mean(0, keepdims=True), np.zeros(1))
        kept = np.random.default_rng(0).random(len(y)) * counts[y] < _MOST_PER_CLASS
        with warnings.catch_warnings(action="ignore"):  # that it stopped early, or that most classes are tiny
            fitted = LogisticRegression(class_weight="balanced", max_iter=60).fit(embeddings[kept], y[kept])
        # Two classes get one logit, the difference, which is shared out here.
        halves = np.array([-0.5, 0.5]) if len(counts) == 2 else np.ones(len(counts))
        return cls(halves[:, None] * fitted.coef_, halves * fitted.intercept_)

    def logits(self, embeddings: np.ndarray) -> np.ndarray:
        return embeddings @ self.weights.T + self.biases
