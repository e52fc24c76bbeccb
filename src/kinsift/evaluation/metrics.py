"""Open-set figures. Unknown is the positive class, and a higher score is more novel."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.metrics import f1_score, roc_curve

from kinsift.errors import InputError

# With the highest value that each can take.
METRICS = {
    "auroc": 1.0,
    "auc_at_10_fpr": 0.1,
    "fpr_at_95_tpr": 1.0,
    "oscr": 1.0,
    "f1_known": 1.0,
    "f1_unknown": 1.0,
    "f1_overall": 1.0,
    "known_rejected": 1.0,
    "known_misnamed": 1.0,
    "unknown_named": 1.0,
}


def auroc(novelty: np.ndarray, unknown: np.ndarray) -> float:
    return oscr(novelty, unknown, np.ones(len(novelty), bool))


def oscr(novelty: np.ndarray, unknown: np.ndarray, right: np.ndarray) -> float:
    """The area under the open-set classification rate curve (Dhamija et al., 2018).

    It is the chance that a known sample is named rightly and scores below an unknown one. A tie counts half.
    """
    novel = np.sort(novelty[unknown])
    at_most = sum(np.searchsorted(novel, novelty[~unknown], side) for side in ("left", "right"))
    return float(np.mean(right[~unknown] * (1 - at_most / (2 * len(novel)))))


def auc_at_fpr(novelty: np.ndarray, unknown: np.ndarray, limit: float = 0.1) -> float:
    """The raw area under the ROC curve up to this false-positive rate, so at most `limit`."""
    false, true, _ = roc_curve(unknown, stats.rankdata(novelty))
    cut = int(np.searchsorted(false, limit, "right"))
    edge = np.interp(limit, false[cut - 1 : cut + 1], true[cut - 1 : cut + 1])
    return float(np.trapezoid([*true[:cut], edge], [*false[:cut], limit]))


def fpr_at_tpr(novelty: np.ndarray, unknown: np.ndarray, caught: float = 0.95) -> float:
    """The share of known samples rejected by the highest threshold that rejects this share of the unknown ones."""
    false, true, _ = roc_curve(unknown, stats.rankdata(novelty), drop_intermediate=False)
    return float(false[np.searchsorted(true, caught)])


def area_under_time(times: np.ndarray, values: np.ndarray) -> float | None:
    """The mean height of the line through those values that are not NaN. None if all are."""
    times, values = times[~np.isnan(values)], values[~np.isnan(values)]
    if len(values) < 2:
        return float(values[0]) if len(values) else None
    return float(np.trapezoid(values, times) / (times[-1] - times[0]))


def open_set_metrics(
    truth: ArrayLike, unknown: ArrayLike, nearest: ArrayLike, novelty: ArrayLike, rejected: ArrayLike
) -> dict[str, float]:
    """Every figure in METRICS, from one entry per test sample.

    `truth` and `nearest` are labels, `unknown` says whose class was not trained on, and `rejected` is the decision.
    F1 is computed per class, then averaged over the known classes, or over those and the unknown class.
    """
    novelty, unknown, rejected = np.asarray(novelty, float), np.asarray(unknown, bool), np.asarray(rejected, bool)
    if unknown.all() or not unknown.any():
        raise InputError("open-set figures need both known and unknown test samples")
    if np.isnan(novelty).any():
        raise InputError("a novelty score is NaN")
    codes = np.unique(np.concatenate([np.asarray(truth), np.asarray(nearest)]), return_inverse=True)[1]
    true_codes, nearest_codes = np.split(codes, 2)
    right = true_codes == nearest_codes
    f1 = f1_score(np.where(unknown, -1, true_codes), np.where(rejected, -1, nearest_codes), average=None)
    return {
        "auroc": auroc(novelty, unknown),
        "auc_at_10_fpr": auc_at_fpr(novelty, unknown),
        "fpr_at_95_tpr": fpr_at_tpr(novelty, unknown),
        "oscr": oscr(novelty, unknown, right),
        "f1_known": float(f1[1:].mean()),
        "f1_unknown": float(f1[0]),
        "f1_overall": float(f1.mean()),
        "known_rejected": float(rejected[~unknown].mean()),
        "known_misnamed": float((~rejected & ~right)[~unknown].mean()),
        "unknown_named": float((~rejected)[unknown].mean()),
    }


def mean_interval(values: ArrayLike, highest: float = np.inf) -> tuple[float, float, float]:
    """The mean and its 95% Student interval, kept within 0 and `highest`. One value leaves the interval wide open."""
    values = np.asarray(values, float)
    mean = float(values.mean())
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else np.inf
    return mean, float(max(mean - half, 0)), float(min(mean + half, highest))
