"""Fits ensembles to parts of a training set, and learns from how they score the rest."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from kinsift._util.arrays import rows_by_label
from kinsift._util.progress import Progress
from kinsift.openset.calibration import evenly_weighted
from kinsift.openset.methods.defaults.vectors.ensemble import Ensemble
from kinsift.openset.methods.defaults.vectors.fusion import PRIOR, learn_weights
from kinsift.openset.methods.defaults.vectors.offsets import (
    class_boosts,
    class_offsets,
    loosest_threshold,
    trial_offset,
)
from kinsift.openset.methods.defaults.vectors.scored import Scored
from kinsift.openset.methods.defaults.vectors.scorer import Scorer, Scoring
from kinsift.openset.methods.defaults.vectors.screen import (
    BANDS,
    FEWEST_HELD_OUT,
    LOSS_TOLERATED,
    NEGLIGIBLE_ERROR,
    Band,
)
from kinsift.openset.methods.defaults.vectors.settings import Settings
from kinsift.openset.near_duplicates import with_near_duplicates
from kinsift.openset.numerics.digests import row_digests
from kinsift.openset.numerics.sketch import sketched
from kinsift.openset.recognizer import HeldOut, Recognition, TrainingSet
from kinsift.openset.thinning import FEWEST_OF_A_CLASS, by_coverage
from kinsift.openset.trials import CLASS_FOLDS, FOLDS, Trial, class_sizes, held_out_weights, latest_periods, plan_trials

SMALL_TRIAL_ROWS, ROWS_PER_CLASS = 2000, 20  # enough to learn from when estimating how unseen or small classes score
STRANGERS_KEPT = 1200


class Learner:
    """Fits ensembles to rows of one training set."""

    def __init__(self, data: TrainingSet, settings: Settings, whiten: bool, seed: int) -> None:
        self.data = data
        self.settings = settings
        self.whiten = whiten
        self.rng = np.random.default_rng(seed % 2**64)
        self.points = sketched(data.x)
        self.digests = row_digests(data.x)

    def learn_all(self) -> Ensemble:
        return self.learn(np.arange(len(self.data.y)), self.settings.max_rows)

    def learn(self, rows: np.ndarray, most: int) -> Ensemble:
        data, settings = self.data, self.settings
        total = min(most, settings.max_rows)
        kept = by_coverage(self.points[rows], data.y[rows], self.digests[rows], total, settings.max_class_rows)
        return Ensemble.fit(data.x, data.y, rows[kept.rows], settings.trees, self.whiten, self.rng)


class _Trials(NamedTuple):
    groups: np.ndarray  # of duplicates and near-duplicates
    held: Scored  # at random
    late: Scored  # after the rows that were learned
    left_out: list[tuple[Scored, Scored]]  # the known rows and the strangers of each trial without some classes


class Validated(NamedTuple):
    weights: np.ndarray  # of the members
    class_offsets: np.ndarray
    class_boosts: np.ndarray
    band: Band | None  # of the cascade
    held_out: HeldOut  # the scores under them all


def cross_validate(learner: Learner, progress: Progress) -> Validated:
    data, settings = learner.data, learner.settings
    trials = _run_trials(learner, progress)
    members = len(PRIOR) if learner.whiten else len(PRIOR) - 1
    pairs = [(known.logs, strangers.logs) for known, strangers in trials.left_out]
    weights = learn_weights(pairs, members, data.n_classes, learner.rng)

    sizes = class_sizes(data.y, trials.groups)
    boosts = class_boosts(sizes)
    band = _band(trials, weights, boosts, settings)

    def recognized(scored: Scored) -> Scoring:
        return scored.recognized(weights, boosts, settings, band)

    rows = trials.held.rows
    held, best_supported = recognized(trials.held)
    row_weights = np.ones(len(data.y)) if data.weights is None else data.weights
    stands_for = held_out_weights(rows, data.y, trials.groups, row_weights)
    typical = evenly_weighted(held.novelty, stands_for)
    left_out, left_out_classes = _strangers(trials, typical, recognized, data.y)
    loosest = loosest_threshold(typical, left_out.novelty)

    is_right = best_supported == data.y[rows]

    def offsets_from(chosen: np.ndarray) -> np.ndarray:
        return class_offsets(sizes, held.novelty[chosen], best_supported[chosen], loosest, left_out.novelty)

    offsets = offsets_from(is_right)
    if len(trials.late.rows):
        rows = trials.late.rows
        held, best_supported = recognized(trials.late)
        stands_for = row_weights[rows]
        known = held.novelty - offsets[best_supported]
    else:
        # No row meets an offset that it helped to set, or the rates would be low by construction.
        known = held.novelty.copy()
        by_class = np.argsort(data.y[rows], kind="stable")
        for part in (by_class[fold::FOLDS] for fold in range(FOLDS)):
            others = is_right.copy()
            others[part] = False
            known[part] -= offsets_from(others)[best_supported[part]]

    held_out = HeldOut(
        known,
        left_out.novelty - offsets[left_out.nearest],
        left_out_classes,
        loosest,
        classes_kept=1 - 1 / CLASS_FOLDS,
        unknown_margins=left_out.margin,
        rows=rows,
        nearest=held.nearest,
        margins=held.margin,
        weights=stands_for,
        groups=trials.groups,
    )
    return Validated(weights, offsets, boosts, band, held_out)


def _band(trials: _Trials, weights: np.ndarray, boosts: np.ndarray, settings: Settings) -> Band | None:
    """The narrowest with which the left-out classes rank about as well as if no row were settled early."""
    if not trials.held.quick_chunks:
        return None
    pairs = [(known, strangers) for known, strangers in trials.left_out if len(known.rows)]

    def error(quantiles: tuple[float, float] | None) -> float:
        errors = []
        for known, strangers in pairs:
            band = known.band(weights, quantiles) if quantiles else None
            scores = [each.recognized(weights, boosts, settings, band).found.novelty for each in (known, strangers)]
            errors.append(np.mean(scores[1][:, None] < scores[0]))
        return float(np.mean(errors)) if errors else 0.0

    most = LOSS_TOLERATED * error(None) + NEGLIGIBLE_ERROR
    return trials.held.band(weights, next((each for each in BANDS if error(each) <= most), BANDS[-1]))


def _strangers(
    trials: _Trials, typical: np.ndarray, recognized: Callable[[Scored], Scoring], y: np.ndarray
) -> tuple[Recognition, np.ndarray]:
    """How the left-out classes scored, on the scale of the `typical` known scores, and the class of each score.

    Rows are repeated or dropped until each class has equally many: the next family may be like any of them.
    """
    if not trials.left_out:
        return Recognition(np.empty(0), np.empty(0, int), margin=np.empty(0)), np.empty(0, int)
    parts = []
    for known, strangers in trials.left_out:
        found, best_supported = recognized(strangers)
        offset = trial_offset(typical, recognized(known).found.novelty)
        parts.append(Recognition(found.novelty + offset, best_supported, margin=found.margin))
    found = Recognition.joined(parts)
    classes = y[np.concatenate([strangers.rows for _, strangers in trials.left_out])]
    by_class = rows_by_label(classes)
    each = min(max(map(len, by_class)), max(STRANGERS_KEPT // len(by_class), FEWEST_OF_A_CLASS))
    chosen = np.concatenate([np.resize(places, each) for places in by_class])
    assert found.margin is not None
    return Recognition(found.novelty[chosen], found.nearest[chosen], margin=found.margin[chosen]), classes[chosen]


def _run_trials(learner: Learner, progress: Progress) -> _Trials:
    data, settings = learner.data, learner.settings
    groups = with_near_duplicates(learner.points, data.y, data.groups)
    plan = plan_trials(data.y, groups, learner.rng)
    periods = latest_periods(data.y, groups, data.dates)
    few_rows = max(SMALL_TRIAL_ROWS, ROWS_PER_CLASS * data.n_classes)
    steps, total = count(1), sum(map(len, plan)) + len(periods)
    # On traces and graphs, landmarks tell strangers apart worse than local kernels do, and the features cost more.
    screens = settings.cascade and learner.whiten and isinstance(data.x, np.ndarray)
    screens &= sum(len(trial.known) for trial in plan.rows_out) >= FEWEST_HELD_OUT

    def run(trial: Trial, most: int) -> tuple[Scored, Scored]:
        # All is fitted anew: leaving a row out of the neighbours alone would flatter it, as the trees have seen it.
        scorer = Scorer(learner.learn(np.flatnonzero(trial.learned), most), settings)
        screen = scorer.new_screen() if screens else None
        known, strangers = (Scored.of(scorer, rows, screen) for rows in (trial.known, trial.strangers))
        progress("fitting", next(steps), total)
        return known, strangers

    held = [run(trial, settings.max_rows)[0] for trial in plan.rows_out]
    held += [run(trial, few_rows)[0] for trial in plan.small_classes_out]
    late = [run(trial, settings.max_rows)[0] for trial in periods]
    left_out = [run(trial, few_rows) for trial in plan.classes_out]
    return _Trials(groups, Scored.joined(held), Scored.joined(late), left_out)
