"""Exact Euclidean neighbours among dense rows."""

from __future__ import annotations

import math

import numpy as np

_BLOCK_CELLS = 1 << 23


def neighbours(queries: np.ndarray, references: np.ndarray, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the distance to its k-th nearest reference and the index of its nearest."""
    # A row of ranks is folded into so many layers that a layer is about as long as the candidates are many.
    layers = 1 if k == 1 else max(1, math.isqrt(len(references) // (2 * k)))
    left, right = _ranking_factors(queries, references, multiple=layers)
    nearest, kth = np.empty((2, len(queries)), np.intp)
    block_size = max(1, _BLOCK_CELLS // len(right))
    buffer = np.empty((min(block_size, len(queries)), len(right)), right.dtype)
    for start in range(0, len(queries), block_size):
        block = slice(start, start + block_size)
        ranks = np.matmul(left[block], right.T, out=buffer[: len(left[block])])
        if k == 1:
            nearest[block] = kth[block] = ranks.argmin(1)
        else:
            nearest[block], kth[block] = _first_and_kth(ranks, k, layers)
    gaps = queries - references[kth]  # the product loses the digits of small distances
    return np.sqrt(np.einsum("ij,ij->i", gaps, gaps, dtype=np.float64)), nearest


def _ranking_factors(queries: np.ndarray, references: np.ndarray, multiple: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows (-q, 1) and (r, |r|^2 / 2), whose products rank the references as their distances do.

    The references are padded to a multiple of `multiple` with rows that rank last.
    """
    count, width = references.shape
    dtype = references.dtype
    middle = references[:: 1 + count // 256].mean(0)  # far from the origin, the products would cancel
    padding = -count % multiple
    right = np.zeros((count + padding, width + 1), dtype)
    centred = np.subtract(references, middle, out=right[:count, :width])
    right[:count, width] = np.einsum("ij,ij->i", centred, centred) / 2
    right[count:, width] = np.finfo(dtype).max / 4
    left = np.ones((len(queries), width + 1), dtype)
    np.subtract(middle, queries, out=left[:, :width])
    return left, right


def _first_and_kth(ranks: np.ndarray, k: int, layers: int) -> tuple[np.ndarray, np.ndarray]:
    """Folds each row into buckets: its k smallest values lie in the k buckets with the smallest minima."""
    n_rows, n_columns = ranks.shape
    bucket_minima = ranks.reshape(n_rows, layers, -1).min(1)
    best_buckets = bucket_minima.argpartition(k - 1, 1)[:, :k]
    layer_starts = np.arange(layers) * (n_columns // layers)
    candidates = (best_buckets[:, None] + layer_starts[:, None]).reshape(n_rows, -1)
    rows = np.arange(n_rows)
    values = ranks.take(candidates + n_columns * rows[:, None])  # by flat position, which is quicker
    first = values.argmin(1)
    kth = values.argpartition(k - 1, 1)[:, k - 1]
    return candidates[rows, first], candidates[rows, kth]
