"""From held-out scores to a threshold and p-values."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kinsift.openset.recognizer import HeldOut

# Without a little slack, one mislabelled sample would decide how far the threshold is loosened.
STRAY_SHARE = 0.01
# A method that bounds the loosening itself is overruled only by more than a pair or two of related classes,
# which look alike just because one of them was left out.
STRAY_SHARE_IF_BOUNDED = 0.2
FOLDS = 20
FEW = 19


@dataclass(frozen=True)
class Calibration:
    """A score above `threshold` is unknown. `known` and `unknown` are the sorted held-out scores behind it."""

    threshold: float
    known: np.ndarray
    unknown: np.ndarray
    unknown_named: float | None

    def p_values(self, novelty: np.ndarray) -> np.ndarray:
        """The conformal p-value: about the share of held-out known samples that were at least this novel."""
        return (1 + len(self.known) - np.searchsorted(self.known, novelty)) / (1 + len(self.known))

    @property
    def known_rejected(self) -> float | None:
        return float(np.mean(self.known > self.threshold)) if len(self.known) else None


def calibrate(held_out: HeldOut, false_unknown_rate: float) -> Calibration:
    """Choose the threshold that rejects at most `false_unknown_rate` of the known samples."""
    known = np.sort(np.asarray(held_out.known, np.float64))
    unknown = np.asarray(held_out.unknown, np.float64)

    def threshold_given(strangers: np.ndarray) -> float:
        threshold = _threshold(known, np.sort(strangers), false_unknown_rate, held_out.loosest)
        return min(max(threshold, held_out.floor), held_out.ceiling)

    unknown_named = _share_named(unknown, held_out.unknown_classes, threshold_given)
    return Calibration(threshold_given(unknown), known, np.sort(unknown), unknown_named)


def _share_named(
    unknown: np.ndarray, classes: np.ndarray | None, threshold_given: Callable[[np.ndarray], float]
) -> float | None:
    """Each left-out class meets a threshold set without it, or the share would be low by construction."""
    if not len(unknown):
        return None
    folds = (np.arange(len(unknown)) if classes is None else classes) % FOLDS
    named = 0
    for fold in np.unique(folds):
        threshold = threshold_given(unknown[folds != fold])
        named += np.count_nonzero(unknown[folds == fold] <= threshold)
    return named / len(unknown)


def _threshold(known: np.ndarray, unknown: np.ndarray, rate: float, loosest: float | None) -> float:
    threshold = _loosened(_conformal_quantile(known, rate), unknown, loosest)
    if len(known) >= FEW:
        return threshold
    # One odd sample among a few must not get most strangers a name.
    if loosest is not None:
        threshold = min(threshold, loosest)
    if len(unknown):
        threshold = min(threshold, _below(unknown, 0.5))
    return threshold


def _conformal_quantile(known: np.ndarray, rate: float) -> float:
    """The ceil((n + 1)(1 - rate))-th of n sorted scores."""
    if not len(known):
        return -math.inf
    rank = math.ceil(round((len(known) + 1) * (1 - rate), 9))
    # With too few scores that would be infinite, and everything would be known. Take the highest.
    return float(known[np.clip(rank, 1, len(known)) - 1])


def _loosened(threshold: float, unknown: np.ndarray, loosest: float | None) -> float:
    """Later members of a class drift, so take up any room that is free of left-out classes."""
    limits = [] if loosest is None else [loosest]
    rejected = unknown[unknown > threshold]
    if len(rejected):
        limits.append(_below(rejected, STRAY_SHARE if loosest is None else STRAY_SHARE_IF_BOUNDED))
    return max(threshold, min(limits, default=threshold))


def _below(scores: np.ndarray, share: float) -> float:
    """The highest threshold that names at most `share` of these sorted scores."""
    return float(np.nextafter(scores[int(share * len(scores))], -np.inf))
