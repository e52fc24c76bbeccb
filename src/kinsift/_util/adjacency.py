"""A user's adjacency matrix, checked."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from kinsift.errors import InputError


def checked_adjacency(links: Any, name: str = "the graph", dtype: Any = np.float32) -> sparse.csr_array:
    """A copy in canonical form, with its weights."""
    shape: Any = getattr(links, "shape", ())
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"{name} is not a square adjacency matrix: its shape is {shape}")
    edges = sparse.csr_array(links, dtype=dtype, copy=True)
    if not np.isfinite(edges.data).all():
        raise InputError(f"{name} has an edge whose weight is infinite or NaN")
    edges.sum_duplicates()
    edges.eliminate_zeros()
    return edges
