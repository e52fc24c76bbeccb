"""A second fit, without a third of the families, which shows how a method treats families that it has never met."""

from __future__ import annotations

import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from kinsift._util.progress import Progress, silent
from kinsift.errors import FailedFitWarning, KinsiftError
from kinsift.model.model import Model

FEWEST_FAMILIES = 3
HELD_OUT_SHARE = 0.2
FEW_SAMPLES = 30  # in the usual family. A network learns so few by heart, and its outputs then mislead a detector
FEWEST_SCORES = 4  # of known samples, and of strangers
FAILING_AUROC, CHANCE_AUROC = 0.7, 0.55


class FitTrial(NamedTuple):
    """One entry for each sample that the second fit did not learn from."""

    is_known: np.ndarray
    rejected: np.ndarray
    auroc: float | None  # of strangers against known samples; None if they are too few


def fit_trial(model: Model, device: str = "auto", progress: Progress = silent) -> FitTrial:
    """It needs FEWEST_FAMILIES."""
    references, rng = model.references, np.random.default_rng(model.recipe.seed)
    groups = references.duplicate_groups()
    unseen = np.isin(references.labels, rng.choice(model.families, len(model.families) // 3, replace=False))
    held = unseen | (rng.random(groups.max() + 1) < HELD_OUT_SHARE)[groups]
    if len(np.unique(references.labels[~held])) < FEWEST_FAMILIES - 1:
        held = unseen
    trial = model.retrained(references[np.flatnonzero(~held)], device, progress)
    tested = references[np.flatnonzero(held)]
    judged = trial.judge_vectors(tested.x)
    is_known = np.isin(tested.labels, trial.families)
    known_scores = np.append(judged.novelty[is_known], trial.calibration.known)
    return FitTrial(is_known, judged.rejected, _auroc(known_scores, judged.novelty[~is_known]))


def warn_if_failed(model: Model, trial: FitTrial) -> None:
    if trial.auroc is None or trial.auroc >= FAILING_AUROC or model.recipe.is_default:
        return
    ranking = "no better than chance, or the wrong way round" if trial.auroc <= 0.5 else "little better than chance"
    message = (
        f"{model.recipe.name} ranks known and unseen families {ranking}: its AUROC is {trial.auroc:.2f} in a trial "
        "without a third of the families. Give it more samples of each family, or use the default method"
    )
    warnings.warn(message, FailedFitWarning, stacklevel=4)


def check_fit(model: Model, device: str = "auto") -> None:
    """Warn of a failed fit. With many samples, a second fit would cost much and seldom find one."""
    sizes = np.unique(model.references.labels, return_counts=True)[1]
    if model.recipe.is_default:
        _warn_if_at_chance(model.calibration.known, model.calibration.unknown)
    elif len(sizes) >= FEWEST_FAMILIES and np.median(sizes) < FEW_SAMPLES:
        with suppress(KinsiftError):  # settings that suit all the samples may not suit fewer
            warn_if_failed(model, fit_trial(model, device))


def _warn_if_at_chance(known: np.ndarray, strangers: np.ndarray) -> None:
    """The default has left families out already. Where it fails, the samples are the cause."""
    auroc = _auroc(known, strangers)
    if auroc is not None and auroc < CHANCE_AUROC and min(len(known), len(strangers)) >= FEW_SAMPLES:
        message = (
            f"families that were left out in a trial look like the known ones (AUROC {auroc:.2f}), so new ones will "
            "seldom be unknown: check the labels, or add features that part the families"
        )
        warnings.warn(message, FailedFitWarning, stacklevel=4)


def _auroc(known: np.ndarray, strangers: np.ndarray) -> float | None:
    if min(len(known), len(strangers)) < FEWEST_SCORES:
        return None
    known = np.sort(known)
    lower, not_higher = known.searchsorted(strangers, "left"), known.searchsorted(strangers, "right")
    return float((lower + not_higher).mean() / 2 / len(known))
