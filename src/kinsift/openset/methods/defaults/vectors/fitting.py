"""Fits ensembles to parts of a training set, and learns from how they score the rest."""

from __future__ import annotations

from itertools import count
from typing import NamedTuple

import numpy as np

from kinsift._util.arrays import rows_by_label
from kinsift._util.progress import Progress
from kinsift.openset.calibration import evenly_weighted
from kinsift.openset.methods.defaults.vectors.ensemble import Ensemble
from kinsift.openset.methods.defaults.vectors.fusion import PRIOR, learn_weights
from kinsift.openset.methods.defaults.vectors.offsets import class_offsets, loosest_threshold, trial_offset
from kinsift.openset.methods.defaults.vectors.scorer import MemberScores, Scorer, recognition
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


class Scored(NamedTuple):
    """Rows that ensembles scored without having learned them."""

    rows: np.ndarray
    chunks: list[MemberScores]

    @classmethod
    def joined(cls, parts: list[Scored]) -> Scored:
        rows = np.concatenate([np.empty(0, int), *(part.rows for part in parts)])
        return cls(rows, [chunk for part in parts for chunk in part.chunks])

    @property
    def logs(self) -> np.ndarray:
        return np.concatenate([chunk.logs for chunk in self.chunks]) if self.chunks else np.empty(0)

    def recognized(self, weights: np.ndarray, settings: Settings) -> Recognition:
        if not self.chunks:
            return Recognition(np.empty(0), np.empty(0, int), margin=np.empty(0))
        return Recognition.joined([recognition(chunk, weights, settings) for chunk in self.chunks])


class _Trials(NamedTuple):
    groups: np.ndarray  # of duplicates and near-duplicates
    held: Scored  # at random
    late: Scored  # after the rows that were learned
    left_out: list[tuple[Scored, Scored]]  # the known rows and the strangers of each trial without some classes


def cross_validate(learner: Learner, progress: Progress) -> tuple[np.ndarray, np.ndarray, HeldOut]:
    """The members' weights, the classes' offsets, and the held-out scores under both."""
    data, settings = learner.data, learner.settings
    trials = _run_trials(learner, progress)
    members = len(PRIOR) if learner.whiten else len(PRIOR) - 1
    pairs = [(known.logs, strangers.logs) for known, strangers in trials.left_out]
    weights = learn_weights(pairs, members, data.n_classes, learner.rng)

    rows = trials.held.rows
    held = trials.held.recognized(weights, settings)
    row_weights = np.ones(len(data.y)) if data.weights is None else data.weights
    stands_for = held_out_weights(rows, data.y, trials.groups, row_weights)
    typical = evenly_weighted(held.novelty, stands_for)
    left_out, left_out_classes = _strangers(trials, typical, weights, learner)
    loosest = loosest_threshold(typical, left_out.novelty)

    sizes = class_sizes(data.y, trials.groups)
    is_right = held.nearest == data.y[rows]

    def offsets_from(chosen: np.ndarray) -> np.ndarray:
        return class_offsets(sizes, held.novelty[chosen], held.nearest[chosen], loosest, left_out.novelty)

    offsets = offsets_from(is_right)
    if len(trials.late.rows):
        rows = trials.late.rows
        held = trials.late.recognized(weights, settings)
        stands_for = row_weights[rows]
        known = held.novelty - offsets[held.nearest]
    else:
        # No row meets an offset that it helped to set, or the rates would be low by construction.
        known = held.novelty.copy()
        by_class = np.argsort(data.y[rows], kind="stable")
        for part in (by_class[fold::FOLDS] for fold in range(FOLDS)):
            others = is_right.copy()
            others[part] = False
            known[part] -= offsets_from(others)[held.nearest[part]]

    held_out = HeldOut(
        known,
        left_out.novelty - offsets[left_out.nearest],
        left_out_classes,
        loosest,
        classes_kept=1 - 1 / CLASS_FOLDS,
        rows=rows,
        nearest=held.nearest,
        margins=held.margin,
        weights=stands_for,
        groups=trials.groups,
    )
    return weights, offsets, held_out


def _strangers(
    trials: _Trials, typical: np.ndarray, weights: np.ndarray, learner: Learner
) -> tuple[Recognition, np.ndarray]:
    """How the left-out classes scored, on the scale of the `typical` known scores, and the class of each score.

    Rows are repeated or dropped until each class has equally many: the next family may be like any of them.
    """
    if not trials.left_out:
        return Recognition(np.empty(0), np.empty(0, int)), np.empty(0, int)
    parts = []
    for known, strangers in trials.left_out:
        found = strangers.recognized(weights, learner.settings)
        offset = trial_offset(typical, known.recognized(weights, learner.settings).novelty)
        parts.append(Recognition(found.novelty + offset, found.nearest))
    found = Recognition.joined(parts)
    classes = learner.data.y[np.concatenate([strangers.rows for _, strangers in trials.left_out])]
    by_class = rows_by_label(classes)
    each = min(max(map(len, by_class)), max(STRANGERS_KEPT // len(by_class), FEWEST_OF_A_CLASS))
    chosen = np.concatenate([np.resize(places, each) for places in by_class])
    return Recognition(found.novelty[chosen], found.nearest[chosen]), classes[chosen]


def _run_trials(learner: Learner, progress: Progress) -> _Trials:
    data, settings = learner.data, learner.settings
    groups = with_near_duplicates(learner.points, data.y, data.groups)
    plan = plan_trials(data.y, groups, learner.rng)
    periods = latest_periods(data.y, groups, data.dates)
    few_rows = max(SMALL_TRIAL_ROWS, ROWS_PER_CLASS * data.n_classes)
    steps, total = count(1), sum(map(len, plan)) + len(periods)

    def run(trial: Trial, most: int) -> tuple[Scored, Scored]:
        # All is fitted anew: leaving a row out of the neighbours alone would flatter it, as the trees have seen it.
        scorer = Scorer(learner.learn(np.flatnonzero(trial.learned), most), settings)
        known, strangers = (
            Scored(rows, scorer.in_chunks(data.x[rows], lambda scores: scores) if len(rows) else [])
            for rows in (trial.known, trial.strangers)
        )
        progress("fitting", next(steps), total)
        return known, strangers

    held = [run(trial, settings.max_rows)[0] for trial in plan.rows_out]
    held += [run(trial, few_rows)[0] for trial in plan.small_classes_out]
    late = [run(trial, settings.max_rows)[0] for trial in periods]
    left_out = [run(trial, few_rows) for trial in plan.classes_out]
    return _Trials(groups, Scored.joined(held), Scored.joined(late), left_out)
