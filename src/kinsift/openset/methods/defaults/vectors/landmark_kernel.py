"""Kernel ridge regression on a few hundred landmark rows (Nyström's method), at a tenth of a local kernel's cost."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numba import njit

from kinsift.errors import ModelError
from kinsift.openset.methods.defaults.vectors.local_kernel import LocalFit, LocalKernel
from kinsift.openset.numerics.cover import farthest_first
from kinsift.openset.numerics.distances import BLOCK, measure, padded
from kinsift.openset.thinning import fair_shares

FEWEST_LANDMARKS, MOST_LANDMARKS, LANDMARKS_PER_CLASS = 448, 1536, 32
_COVERING_COLUMNS = 64
_ROWS_AT_ONCE = 4096
_JITTER = 1e-6
_SHARPENING = 2  # a local kernel is sharp by its choice of rows too


def choose_landmarks(kernel: LocalKernel) -> np.ndarray:
    """Each class's share of the kernel's rows: half to cover its outskirts, and half at random."""
    sizes = np.diff(kernel.starts)
    shares = fair_shares(sizes, np.clip(LANDMARKS_PER_CLASS * len(sizes), FEWEST_LANDMARKS, MOST_LANDMARKS), least=2)
    chosen = []
    for start, size, share in zip(kernel.starts.tolist(), sizes.tolist(), shares.tolist(), strict=False):
        points = np.ascontiguousarray(kernel.rows[start : start + size, :_COVERING_COLUMNS])
        covering = farthest_first(points, share // 2)[0] if share < size else np.empty(0, int)
        others = np.setdiff1d(np.arange(share), covering)  # the rows are shuffled
        chosen.append(start + np.append(covering, others)[:share])
    return np.concatenate(chosen)


@dataclass
class LandmarkKernel:
    points: np.ndarray  # in whole blocks
    coefficients: np.ndarray  # classes x points
    metric: int
    mean_distance: float
    sharpness: float

    @classmethod
    def fit(cls, kernel: LocalKernel, landmarks: np.ndarray) -> LandmarkKernel:
        """Fit all the kernel's rows to one-hot targets. A class weighs as much as it has landmarks."""
        sizes, settings = np.diff(kernel.starts), kernel.settings
        y = np.repeat(np.arange(len(sizes)), sizes)
        class_weights = np.bincount(y[landmarks]) / sizes
        points = kernel.rows[np.pad(landmarks, (0, -len(landmarks) % BLOCK), "edge")]
        coefficients = np.zeros((len(sizes), len(points)), np.float32)
        fitted = cls(points, coefficients, kernel.metric, kernel.mean_distance, _SHARPENING * settings.sharpness)

        def basis(rows: np.ndarray) -> np.ndarray:
            values = fitted._kernel(_distances(kernel.rows[rows], points, kernel.metric))
            return values[:, : len(landmarks)].astype(float)

        system = settings.ridge * basis(landmarks) + _JITTER * np.eye(len(landmarks))
        targets = np.zeros((len(landmarks), len(sizes)))
        for rows in np.array_split(np.arange(len(y)), 1 + len(y) // _ROWS_AT_ONCE):
            roots = np.sqrt(class_weights[y[rows]])[:, None]
            values = basis(rows) * roots
            system += values.T @ values
            targets += values.T @ (np.eye(len(sizes))[y[rows]] * roots)
        coefficients[:, : len(landmarks)] = np.linalg.solve(system, targets).T
        return fitted

    def fit_around(self, queries: np.ndarray) -> LocalFit:
        queries = padded(queries)
        # These may come from a file, and compiled code trusts them.
        shapes_agree = self.points.shape == (self.coefficients.shape[1], queries.shape[1])
        if not shapes_agree or len(self.points) % BLOCK or self.points.dtype != queries.dtype:
            raise ModelError("the model is damaged: its landmarks do not match its rows")
        distances = _distances(queries, self.points, self.metric)
        gaps = distances.min(axis=1).astype(np.float64) / self.mean_distance
        fitted = _products(self._kernel(distances), self.coefficients)
        return LocalFit(None, fitted, gaps)

    def _kernel(self, distances: np.ndarray) -> np.ndarray:
        distances *= np.float32(-self.sharpness / self.mean_distance)
        return np.exp(distances, out=distances)


@njit(cache=True, nogil=True)
def _distances(queries: np.ndarray, points: np.ndarray, metric: int) -> np.ndarray:
    table = np.empty((len(queries), len(points)), np.float32)
    asked = np.arange(len(points)).astype(np.uint32)
    for first in range(0, len(queries), 4 * BLOCK):  # so many stay in the cache
        last = min(first + 4 * BLOCK, len(queries))
        measure(queries, np.arange(first, last).astype(np.uint32), points, asked, metric, table[first:last])
    return table


@njit(cache=True, nogil=True, fastmath=True)
def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`first @ second.T`, with a rounding that does not change with the batch."""
    products = np.empty((len(first), len(second)))
    for i in range(len(first)):
        for j in range(len(second)):
            total = np.float32(0)
            for k in range(first.shape[1]):
                total += first[i, k] * second[j, k]
            products[i, j] = total
    return products
