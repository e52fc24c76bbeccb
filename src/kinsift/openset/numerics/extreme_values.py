"""Weibull models of the largest values of a sample, as in meta-recognition (Scheirer et al. 2011)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

# libMR moves the smallest value of a tail here before it fits, and published OpenMax results depend on that.
LIBMR_ORIGIN = 10_000.0
_BISECTIONS = 40


@dataclass(frozen=True)
class WeibullTails:
    """Several distributions, each 1 - exp(-((value + shift) / scale) ** shape)."""

    shape: np.ndarray
    scale: np.ndarray
    shift: np.ndarray

    @classmethod
    def fit(cls, samples: Sequence[np.ndarray], tail: int, origin: float = LIBMR_ORIGIN) -> WeibullTails:
        """Maximum likelihood on the `tail` largest values of each sample. Equal values give a step just above them."""
        tails = np.full((len(samples), min(tail, max(map(len, samples)))), np.nan)
        for row, sample in zip(tails, samples, strict=True):
            row[: len(sample)] = np.sort(sample)[-tail:]
        smallest = tails[:, 0]
        logs = np.log1p((tails - smallest[:, None]) / origin)
        span, mean = np.nanmax(logs, 1) + 1e-15, np.nanmean(logs, 1)
        absent, logs = np.where(np.isnan(logs), -np.inf, 0), np.nan_to_num(logs)
        # The likelihood's slope in the shape falls steadily, and shape * span lies between 1 and the tail's size.
        low, high = np.zeros(len(tails)), np.full(len(tails), np.log(2.0 * tails.shape[1] + 2))
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            shape = np.exp(middle) / span
            rising = 1 / shape + mean > (softmax(shape[:, None] * logs + absent, 1) * logs).sum(1)
            low, high = np.where(rising, middle, low), np.where(rising, high, middle)
        powers = np.exp(shape[:, None] * (logs - span[:, None]) + absent).sum(1) / (absent == 0).sum(1)
        log_scale = np.where(span > 1e-15, span + np.log(powers) / shape, 1e-9)
        return cls(shape, origin * np.exp(log_scale), origin - smallest)

    def cdf(self, values: np.ndarray, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The chance that a tail's value lies below each value. By default column `j` meets distribution `j`."""
        ratio = np.maximum((values + self.shift[which]) / self.scale[which], 1e-300)
        return -np.expm1(-np.exp(np.minimum(self.shape[which] * np.log(ratio), 50)))
