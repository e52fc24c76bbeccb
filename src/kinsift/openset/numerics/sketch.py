"""A few numbers for each row of any width, from which its distance to others can be told. No model holds them."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from kinsift.openset.recognizer import Vectors

WIDTH = 64  # keeps a distance to within about a tenth
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2 ** 64 over the golden ratio, as in Fibonacci hashing


def sketched(x: Vectors) -> np.ndarray:
    """A count sketch (Charikar et al., 2002) of at most WIDTH columns.

    A sparse row is a set of tokens, so it gives its direction and the logarithm of its length. Otherwise the
    differences among large sets would drown those among small ones. Whole numbers in it say something of
    its tokens, and are no weights.
    """
    if isinstance(x, np.ndarray):
        return _of_dense(x.reshape(len(x), -1))
    slots, signs = _slots_and_signs(x.indices, WIDTH - 1)
    rows = np.repeat(np.arange(x.shape[0]), np.diff(x.indptr))
    values = x.data.astype(np.float64) if x.dtype.kind == "f" else np.ones(x.nnz)
    lengths = np.sqrt(np.bincount(rows, values**2, x.shape[0]))
    lengths[lengths == 0] = 1
    sketch = np.bincount(rows * WIDTH + slots, values * signs, x.shape[0] * WIDTH).reshape(-1, WIDTH) / lengths[:, None]
    sketch[:, -1] = np.log(lengths)
    return sketch.astype(np.float32)


def _of_dense(x: np.ndarray) -> np.ndarray:
    if x.shape[1] <= WIDTH:
        return np.ascontiguousarray(x, np.float32)
    columns = np.arange(x.shape[1])
    slots, signs = _slots_and_signs(columns, WIDTH)
    # A sparse product, whose rounding does not change with the batch as BLAS's does.
    folding = sparse.csr_array((signs, (columns, slots)), shape=(len(columns), WIDTH))
    return np.ascontiguousarray(x @ folding, np.float32)


def _slots_and_signs(columns: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    hashes = (columns.astype(np.uint64) + np.uint64(1)) * _GOLDEN
    hashes ^= hashes >> np.uint64(32)
    hashes *= _GOLDEN
    high_bits = (hashes >> np.uint64(32)).astype(np.int64)
    signs = 1 - 2 * (high_bits & 1).astype(np.float32)
    return (high_bits >> 1) % width, signs
