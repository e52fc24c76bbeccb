"""Keeps samples that lie far from all known ones from being named, whatever a method makes of them.

A method that learns to part the known families gives little weight to what they all share, or all lack. Yet a new
family may differ in just that.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

SHARE_OF_RATE = 0.1  # of the known samples that may be called unknown, those that may be taken for far


class FarRows(ABC):
    """All that it knows follows from a model's own rows, so a model file holds nothing of it."""

    def __init__(self, digests: np.ndarray, false_unknown_rate: float) -> None:
        self.digests = digests
        self.rate = SHARE_OF_RATE * false_unknown_rate

    @abstractmethod
    def overshoot(self, x: Any) -> np.ndarray:
        """Above 0 for a far row, and slowly growing with its distance."""

    def raised(self, x: Any, novelty: np.ndarray, floor: float) -> np.ndarray:
        """The scores, with those of far rows above `floor`."""
        overshoot = self.overshoot(x)
        return np.where(overshoot > 0, np.maximum(novelty, floor + overshoot), novelty)

    @property
    def distinct(self) -> np.ndarray:
        return np.unique(self.digests, return_index=True)[1]

    def seldom_passed(self, values: np.ndarray, least: float) -> float:
        """What the allowed share of these known rows' values pass, or one of them: a lone outlier is no heavy tail."""
        passing = max(1, int(self.rate * len(values)))
        return float(np.sort(values)[:-passing].max(initial=least))
