"""A view in which what varies within classes counts for little, and only direction matters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

COLUMNS = 512


@dataclass
class Whitening:
    centre: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, starts: np.ndarray) -> Whitening:
        """Class c owns `x[starts[c]:starts[c + 1]]`, and each counts once. The covariance is shrunk halfway."""
        x, sizes = x[:, :COLUMNS].astype(np.float64), np.diff(starts)
        means = np.add.reduceat(x, starts[:-1]) / sizes[:, None]
        within = (x - means.repeat(sizes, axis=0)) / np.sqrt(sizes.repeat(sizes))[:, None]
        covariance = within.T @ within
        shrunk = covariance / (covariance.diagonal().mean() or 1) + np.eye(len(covariance))
        return cls(means.mean(axis=0), np.linalg.inv(np.linalg.cholesky(shrunk)).T.astype(np.float32))

    def directions(self, x: np.ndarray) -> np.ndarray:
        # In double precision, so that the batch's size does not show in the rounding.
        white = (x[:, : len(self.centre)] - self.centre) @ self.matrix.astype(np.float64)
        return (white / np.maximum(np.linalg.norm(white, axis=1, keepdims=True), 1e-30)).astype(np.float32)
