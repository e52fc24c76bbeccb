"""Checks and views of training samples."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from kinsift.errors import InputError, SettingError
from kinsift.openset.recognizer import TrainingSet, Vectors

# The operating point at which papers without a threshold of their own report results.
KEPT_SHARE = 0.95


def check_classes(data: TrainingSet, fewest: int = 2) -> None:
    if data.n_classes < fewest:
        raise InputError("this method compares classes, so it needs at least two, and there is only one class")


def needed(samples: Vectors | None, name: str) -> Vectors:
    if samples is None or not samples.shape[0]:
        raise SettingError(f"this method needs {name} samples: give {name}= or --{name}")
    return samples


def flat(x: Vectors) -> Vectors:
    """One float32 row per sample. Images of bytes run from 0 to 1, as they do in a network's batches."""
    if x.ndim == 2:
        return x.astype(np.float32, copy=False)
    rows = x.reshape(len(x), -1)
    return rows / np.float32(255) if x.dtype == np.uint8 else rows.astype(np.float32, copy=False)


def dense(x: Vectors) -> np.ndarray:
    return x if isinstance(x, np.ndarray) else x.toarray()


def squared_lengths(x: Vectors) -> np.ndarray:
    return np.einsum("ij,ij->i", x, x) if isinstance(x, np.ndarray) else (x * x).sum(axis=1)


def stacked(first: Vectors, second: Vectors) -> Vectors:
    if sparse.issparse(first) or sparse.issparse(second):
        return sparse.vstack([sparse.csr_array(first), sparse.csr_array(second)], format="csr")
    return np.concatenate([first, second])


def blocks(count: int, size: int) -> list[slice]:
    return [slice(start, start + max(size, 1)) for start in range(0, count, max(size, 1))]


def split_by_class(values: np.ndarray, y: np.ndarray, n_classes: int) -> list[np.ndarray]:
    return np.split(values[np.argsort(y, kind="stable")], np.bincount(y, minlength=n_classes).cumsum()[:-1])
