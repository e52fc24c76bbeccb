"""What every detector offers. Detectors need NumPy and SciPy only, and take PyTorch tensors too."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy import sparse

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    check_settings,
)
from kinsift.errors import InputError, ModelError
from kinsift.openset.recognizer import Recognition


def unfitted() -> np.ndarray:
    """The default of an array that fitting fills in."""
    return np.empty(0)


@dataclass(kw_only=True)
class Detector(ABC):
    """Scores embeddings or logits: higher is more novel. Logits have one column per class, in sorted label order.

    Subclasses write `_fit` and `_recognize`, which get checked arrays and classes numbered from 0.
    """

    reads: ClassVar[Literal["embeddings", "logits"]] = "embeddings"
    needs_fit: ClassVar[bool] = True

    classes: np.ndarray = learned(unfitted)
    width: int = learned(int)

    def __post_init__(self) -> None:
        check_settings(self)

    def fit(self, values: Any, labels: Any) -> Self:
        """Learn the classes from N x D embeddings or N x K logits, and N labels of any sortable type."""
        values, labels = _matrix(values, self.reads), _array(labels)
        if labels.shape != values.shape[:1] or not len(labels):
            raise InputError(f"expected one label for each of the {len(values)} rows, and at least one row")
        classes = np.unique(labels)
        if self.reads == "logits" and values.shape[1] < len(classes):
            raise InputError(f"{len(classes)} classes need as many logits, not {values.shape[1]}")
        self._fit(values, classes.searchsorted(labels))
        self.classes, self.width = classes, values.shape[1]
        return self

    def recognize(self, values: Any) -> Recognition:
        """The novelty score and nearest label of each row."""
        values = _matrix(values, self.reads)
        if self.needs_fit and not self.width:
            raise ModelError(f"fit this {type(self).__name__} before scoring with it")
        if self.width and values.shape[1] != self.width:
            raise InputError(f"expected {self.width} columns, as in fitting, not {values.shape[1]}")
        found = self._recognize(values)
        return replace(found, nearest=self.classes[found.nearest]) if self.width else found

    def novelty_score(self, values: Any) -> np.ndarray:
        """One number for each row. Higher is more novel."""
        return self.recognize(values).novelty

    def predict_nearest(self, values: Any) -> np.ndarray:
        """The closest label for each row, or the column of its highest logit if the detector was never fitted."""
        return self.recognize(values).nearest

    def _fit(self, values: np.ndarray, y: np.ndarray) -> None:  # noqa: B027 - some detectors learn nothing
        """Replace, never alter, the arrays of an earlier fit: copies share them."""

    @abstractmethod
    def _recognize(self, values: np.ndarray) -> Recognition: ...


def mean_by_class(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    members = sparse.csc_array((np.ones(len(y), values.dtype), y, np.arange(len(y) + 1)))
    return (members @ values) / np.bincount(y)[:, None].astype(values.dtype)


def _array(values: Any) -> np.ndarray:
    torch = sys.modules.get("torch")  # whoever has a tensor has imported it
    if torch is not None and isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    return np.asarray(values)


def _matrix(values: Any, what: str) -> np.ndarray:
    values = _array(values)
    if values.ndim != 2 or not values.shape[1]:
        raise InputError(f"expected {what} with one row per sample, not an array of shape {values.shape}")
    values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
    if not np.isfinite(values).all():
        raise InputError(f"the {what} hold NaN or infinity")
    return values
