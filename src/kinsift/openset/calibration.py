"""From held-out scores to a threshold, p-values, confidences and the rates to expect."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kinsift.errors import SettingError
from kinsift.openset.class_rates import class_rates
from kinsift.openset.confidence import confidence, fit_curve
from kinsift.openset.recognizer import HeldOut, Recognition, TrainingSet
from kinsift.openset.trials import class_sizes
from kinsift.openset.wrong_names import least_confidence

# Without a little slack, one mislabelled sample would decide how far the threshold is loosened.
STRAY_SHARE = 0.01
# A method that bounds the loosening itself is overruled only by more than a pair or two of related classes,
# which look alike just because one of them was left out.
STRAY_SHARE_IF_BOUNDED = 0.2
FOLDS = 20
FEW = 19
# Surer names are the commoner ones, so far fewer than 15% of the names that are given are wrong.
LEAST_CONFIDENCE = 0.85
UNINFORMED_RATE = 0.5  # Jeffreys's prior


@dataclass(frozen=True)
class Calibration:
    """A score above `threshold` is unknown. `known` and `unknown` are the sorted held-out scores behind it."""

    threshold: float
    known: np.ndarray
    unknown: np.ndarray
    unknown_named: float | None
    class_rejected: np.ndarray | None = None  # each class's own rate; NaN where it cannot be measured
    confidence_curve: np.ndarray | None = None
    least_confidence: float = LEAST_CONFIDENCE  # a name that is less sure is ambiguous
    known_ambiguous: float | None = None  # the share of the held-out known samples
    names_wrong: float | None = None  # and of those that got one name, the share with another class's
    usual_named: float | None = None  # as in `HeldOut`

    def p_values(self, novelty: np.ndarray) -> np.ndarray:
        """The conformal p-value: about the share of held-out known samples that were at least this novel."""
        return (1 + len(self.known) - np.searchsorted(self.known, novelty)) / (1 + len(self.known))

    @property
    def known_rejected(self) -> float | None:
        return float(np.mean(self.known > self.threshold)) if len(self.known) else None

    @property
    def expected_rejected(self) -> float | None:
        """Of fresh samples. One more would be the highest of n + 1 scores, so a few scores never promise 0."""
        if not len(self.known) or self.usual_named is not None:  # then these scores did not set the threshold
            return self.known_rejected
        return int(np.count_nonzero(self.known > self.threshold) + 1) / (len(self.known) + 1)

    def confidence(self, found: Recognition) -> np.ndarray:
        """The chance that each sample's nearest class is right, if it is of a known class. NaN if unmeasured.

        Where the method tells the chance that it is of that class at all, this counts too.
        """
        if self.confidence_curve is None:
            return np.full(len(found.nearest), np.nan)
        among_known = confidence(self.confidence_curve, np.asarray(found.novelty, np.float64), found.margin)
        return among_known if found.chance is None else among_known * found.chance

    def with_threshold(self, threshold: float) -> Calibration:
        """With a threshold of the user's. The rates that cannot be told again are dropped."""
        unknown_named = float(np.mean(self.unknown <= threshold)) if len(self.unknown) else None
        untold = dict.fromkeys(["class_rejected", "known_ambiguous", "names_wrong", "usual_named"])
        return replace(self, threshold=threshold, unknown_named=unknown_named, **untold)  # type: ignore[arg-type]


def calibrate(
    held_out: HeldOut,
    false_unknown_rate: float,
    data: TrainingSet | None = None,
    max_unknown_named: float | None = None,
) -> Calibration:
    """Choose the threshold that rejects at most `false_unknown_rate` of the known samples.

    It is then tightened, if need be, until it names at most `max_unknown_named` of the left-out classes' samples.
    With the `data` that the scores came from, the confidence and each class's rate are measured too.
    """
    known = evenly_weighted(np.asarray(held_out.known, np.float64), held_out.weights)
    unknown = np.asarray(held_out.unknown, np.float64)
    share_allowed = None if max_unknown_named is None else _share_allowed(max_unknown_named, held_out)

    def threshold_given(strangers: np.ndarray) -> float:
        strangers = np.sort(strangers)
        threshold = _threshold(known, strangers, false_unknown_rate, held_out.loosest)
        threshold = min(max(threshold, held_out.floor), held_out.ceiling)
        if share_allowed is not None and len(strangers):
            threshold = min(threshold, _below(strangers, share_allowed))
        return threshold

    unknown_named = _share_named(unknown, held_out.unknown_classes, threshold_given)
    if unknown_named is not None:
        unknown_named = _among_more_classes(unknown_named, 1 / held_out.classes_kept)
    calibration = Calibration(
        threshold_given(unknown), known, np.sort(unknown), unknown_named, usual_named=held_out.usual_named
    )
    return calibration if data is None else _with_details(calibration, held_out, data)


def evenly_weighted(scores: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Sorted scores that each count once, spread as the weighted ones are, and as many as those are worth."""
    order = np.argsort(scores, kind="stable")
    if weights is None or not len(scores):
        return scores[order]
    worth = round(weights.sum() ** 2 / np.sum(weights**2))  # Kish's effective sample size
    levels = (np.arange(worth) + 0.5) / worth * weights.sum()
    return scores[order][np.searchsorted(np.cumsum(weights[order]), levels)]


def hedged(rate: float, classes: int, usual: float | None = None) -> float:
    """The share of strangers named, with one more class that is named at the `usual` rate, or else half (Jeffreys).

    A class tends to be named whole or not at all, so the classes count, not their samples.
    """
    return (rate * classes + (UNINFORMED_RATE if usual is None else usual)) / (classes + 1)


def _share_allowed(bound: float, held_out: HeldOut) -> float:
    """The share of the left-out samples whose hedged rate is `bound`, or 0 if the classes are too few to show it."""
    if not len(held_out.unknown):
        raise SettingError(
            "the share of unknowns that get a name is measured by leaving families out, so it can be bounded only "
            "under the default method, with at least three families, and not for images"
        )
    classes = len(held_out.unknown if held_out.unknown_classes is None else np.unique(held_out.unknown_classes))
    unhedged = float(np.clip((bound * (classes + 1) - hedged(0, 0, held_out.usual_named)) / classes, 0, bound))
    return _among_more_classes(unhedged, held_out.classes_kept)


def _among_more_classes(share_named: float, factor: float) -> float:
    """Every class is another chance for a stranger to be named: 1 - (1 - share) ** factor."""
    return share_named if factor == 1 else 1 - (1 - share_named) ** factor


def _with_details(calibration: Calibration, held_out: HeldOut, data: TrainingSet) -> Calibration:
    """Add what the method's account of each held-out sample allows."""
    if held_out.rows is None:
        return calibration
    novelty = np.asarray(held_out.known, np.float64)
    weights = np.ones(len(novelty)) if held_out.weights is None else held_out.weights
    classes = data.y[held_out.rows]
    rejected = novelty > calibration.threshold
    if len(novelty):
        groups = data.groups if held_out.groups is None else held_out.groups
        sizes = class_sizes(data.y, groups)
        calibration = replace(calibration, class_rejected=class_rates(rejected, classes, weights, sizes))
    if held_out.nearest is None:
        return calibration

    right = held_out.nearest == classes
    curve = fit_curve(novelty, held_out.margins, right)
    calibration = replace(calibration, confidence_curve=curve)
    if held_out.unknown_margins is not None:
        chances = confidence(curve, held_out.unknown, held_out.unknown_margins)
        least = least_confidence(chances, held_out.unknown <= calibration.threshold)
        calibration = replace(calibration, least_confidence=least)
    if held_out.margins is None or len(novelty) < FEW or data.n_classes < 2:
        return calibration
    is_sure = confidence(curve, novelty, held_out.margins) >= calibration.least_confidence
    named = is_sure & ~rejected
    return replace(
        calibration,
        known_ambiguous=float(np.average(~is_sure & ~rejected, weights=weights)),
        names_wrong=float(np.average(~right[named], weights=weights[named])) if named.any() else None,
    )


def _share_named(
    unknown: np.ndarray, classes: np.ndarray | None, threshold_given: Callable[[np.ndarray], float]
) -> float | None:
    """Each left-out class meets a threshold set without it, or the share would be low by construction."""
    if not len(unknown):
        return None
    folds = (np.arange(len(unknown)) if classes is None else classes) % FOLDS
    named = 0.0
    for fold in np.unique(folds):
        threshold = threshold_given(unknown[folds != fold])
        named += float(np.sum(unknown[folds == fold] <= threshold))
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
