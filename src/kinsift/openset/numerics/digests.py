"""64-bit hashes of rows. Saved models hold both kinds, so neither may change."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
import xxhash

from kinsift.openset.recognizer import Vectors


def row_digests(x: Vectors) -> np.ndarray:
    """Of the rows as they are held."""
    return _hashed(x, x.dtype, values_first=False)


def fingerprints(x: Vectors) -> np.ndarray:
    """Of the rows as a network sees them."""
    return _hashed(x, np.float32, values_first=True)


def _hashed(x: Vectors, dtype: Any, values_first: bool) -> np.ndarray:
    if isinstance(x, np.ndarray):
        contents = (row.astype(dtype, copy=False).tobytes() for row in x)
    else:
        parts = x.indices.astype(np.int64, copy=False), x.data.astype(dtype, copy=False)
        first, second = parts[::-1] if values_first else parts
        contents = (first[a:b].tobytes() + second[a:b].tobytes() for a, b in pairwise(x.indptr))
    return np.fromiter(map(xxhash.xxh3_64_intdigest, contents), np.uint64, x.shape[0])
