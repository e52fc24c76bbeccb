"""The first stage of a cascade: landmark kernels stand in for the local ones, and settle the rows that are clear."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinsift.openset.methods.defaults.vectors.landmark_kernel import LandmarkKernel, choose_landmarks
from kinsift.openset.methods.defaults.vectors.local_kernel import LocalKernel

# Quantiles of the held-out known rows' quick scores that may bound the band, the narrowest first.
BANDS = ((0.94, 0.99), (0.8, 0.993), (0.5, 0.997))
LOSS_TOLERATED, NEGLIGIBLE_ERROR = 1.1, 0.001  # in 1 - AUROC
FEWEST_HELD_OUT = 400  # fewer could not show where those lie, and so few rows are searched quickly enough


@dataclass
class Band:
    """The quick scores that settle nothing, and what puts those on either side on the scale of the full scores."""

    low: float
    high: float
    shift_below: float
    shift_above: float
    familiar_votes: float = 0.8  # with so many trees agreed, a row may be of a rare variant that no landmark is near

    @classmethod
    def fit(cls, quick: np.ndarray, full: np.ndarray, quantiles: tuple[float, float]) -> Band:
        """From both scores of held-out known rows."""
        middle, low, high = np.quantile(quick, [quantiles[0] / 2, *quantiles]).tolist()
        below, above = (quick >= middle) & (quick <= low), quick >= low
        return cls(low, high, *(float(np.mean((full - quick)[rows]).round(4)) for rows in (below, above)))

    def is_doubtful(self, quick: np.ndarray, votes: np.ndarray) -> np.ndarray:
        is_novel = (quick > self.high) & (votes.max(axis=1) < self.familiar_votes)
        return (quick >= self.low) & ~is_novel

    def rescaled(self, quick: np.ndarray) -> np.ndarray:
        return quick + np.where(quick < self.low, self.shift_below, self.shift_above)


@dataclass
class Screen:
    kernels: dict[str, LandmarkKernel]  # by view
    breadth: float  # as the scorer's
    searched_views: tuple[str, ...] = ("weighted", "leaves")  # for a doubtful row; the others gain nothing by it

    @classmethod
    def fit(cls, kernels: dict[str, LocalKernel], breadth: float) -> Screen:
        landmarks = choose_landmarks(kernels["weighted"])
        return cls({view: LandmarkKernel.fit(kernel, landmarks) for view, kernel in kernels.items()}, breadth)
