"""Which rows to hold out, so that a method can measure itself. Duplicates are never split, and count once."""

from __future__ import annotations

from itertools import cycle
from typing import NamedTuple

import numpy as np

from kinsift._util.arrays import places_in_runs
from kinsift.openset.thinning import first_of_each_class

FOLDS = 5
ENOUGH_HELD_OUT = 1000  # then a 5% rate is known to within 0.7 points
HELD_OUT_OF_A_CLASS = 50  # in a fold, where classes are few enough, even if that is more than its share
ENOUGH_OF_A_CLASS = 12  # to tell that its rate is far from the others'
MOST_CLASSES_MEASURED = 250  # past that, classes of one size speak for each other

CLASS_FOLDS = 3
MANY_CLASSES = 100  # then one fold leaves out enough of them
CLASS_TRIAL_TESTED = 400

PERIODS = 5  # of equally many samples
LATEST_PERIODS = 3  # that may be held out
FEWEST_LATE, ENOUGH_LATE = 30, 200

_NO_ROWS = np.empty(0, int)


class Trial(NamedTuple):
    learned: np.ndarray  # a mask
    known: np.ndarray  # rows to score whose class is learned
    strangers: np.ndarray = _NO_ROWS  # and rows whose class is not


class Plan(NamedTuple):
    rows_out: list[Trial]  # which set the threshold
    small_classes_out: list[Trial]  # the further folds that only small classes need
    classes_out: list[Trial]  # which also hold out whole classes


def plan_trials(y: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> Plan:
    """`groups` run from 0 without gaps."""
    leaders = rng.permutation(np.unique(groups, return_index=True)[1])  # one row of each group
    leaders = leaders[np.argsort(y[leaders], kind="stable")]
    classes = y[leaders]
    sizes = np.bincount(classes, minlength=int(y.max()) + 1)
    fold = np.arange(len(leaders)) % FOLDS  # so that each takes evenly from the classes

    fair_part = np.clip(2 * ENOUGH_HELD_OUT // len(sizes), 1, HELD_OUT_OF_A_CLASS)
    most_in_a_fold = np.maximum(np.ceil(ENOUGH_HELD_OUT * sizes / len(leaders)), fair_part)
    can_be_held = (sizes[classes] > 1) & (places_in_runs(sizes) < FOLDS * most_in_a_fold[classes])

    full_folds = int(np.clip(round(FOLDS * ENOUGH_HELD_OUT / len(leaders)), 1, FOLDS))
    rows_out: list[Trial] = []
    small_classes_out: list[Trial] = []
    for turn in range(FOLDS):
        held = can_be_held & (fold == turn)
        if turn >= full_folds:
            held &= (turn * sizes[classes] < FOLDS * ENOUGH_OF_A_CLASS) & (len(sizes) <= MOST_CLASSES_MEASURED)
        trial = _holding_out(leaders[held], y, groups)
        if len(trial.known):
            (rows_out if turn < full_folds else small_classes_out).append(trial)

    classes_out = _class_trials(y, groups, leaders, [leaders[fold == turn] for turn in range(FOLDS)], rng)
    if not rows_out and len(sizes) == len(leaders) == 2:  # two classes of one sample each
        classes_out = [Trial(groups != groups[row], _NO_ROWS, np.array([row])) for row in leaders]
    return Plan(rows_out, small_classes_out, classes_out)


def _holding_out(rows: np.ndarray, y: np.ndarray, groups: np.ndarray) -> Trial:
    """Without these rows and their duplicates. A class that would vanish keeps its own, and they are not scored."""
    held = np.isin(groups, groups[rows])
    vanishing = held & ~np.isin(y, y[~held])
    held &= ~np.isin(groups, groups[vanishing])
    return Trial(~held, rows[held[rows]])


def _class_trials(
    y: np.ndarray, groups: np.ndarray, leaders: np.ndarray, row_folds: list[np.ndarray], rng: np.random.Generator
) -> list[Trial]:
    """Each leaves out a third of the classes. Of two classes, the one that remained would score unlike them."""
    n_classes = int(y.max()) + 1
    fold_of_class = rng.permutation(n_classes) % CLASS_FOLDS
    turns = 0 if n_classes < CLASS_FOLDS else 1 if n_classes >= MANY_CLASSES else CLASS_FOLDS
    trials = []
    for turn, rows in zip(range(turns), cycle(row_folds)):
        is_left_out = fold_of_class[y] == turn
        learned, known, _ = _holding_out(rng.permutation(rows[~is_left_out[rows]])[:CLASS_TRIAL_TESTED], y, groups)
        strangers = leaders[is_left_out[leaders]]
        if len(strangers):
            strangers = first_of_each_class(strangers, y, CLASS_TRIAL_TESTED, CLASS_TRIAL_TESTED)
            trials.append(Trial(learned & ~is_left_out, known, strangers))
    return trials


def latest_periods(y: np.ndarray, groups: np.ndarray, dates: np.ndarray | None) -> list[Trial]:
    """Trials that learn from the past and score the period that follows, the latest first.

    Earlier periods are added only while the later ones hold too few samples of classes that were known by then. There
    are no trials if most dates are missing, or if all those periods together hold too few.
    """
    if dates is None or np.isnan(dates).mean() >= 0.5:
        return []
    by_date = np.argsort(np.nan_to_num(dates, nan=-np.inf), kind="stable")
    _, first, group = np.unique(groups[by_date], return_index=True, return_inverse=True)
    leaders = by_date[np.sort(first)]  # the first sighting of each group
    first_seen = np.empty(len(y))
    first_seen[by_date] = dates[by_date[first]][group]

    trials: list[Trial] = []
    found, end = 0, np.inf
    for period in range(1, LATEST_PERIODS + 1):
        start = np.nanquantile(np.append(dates[leaders], np.nanmin(dates)), 1 - period / PERIODS, method="higher")
        learned = ~(first_seen >= start)
        late = leaders[(dates[leaders] >= start) & (dates[leaders] < end)]
        known = late[np.isin(y[late], y[learned])]
        if len(known) and found < ENOUGH_LATE:
            trials.append(Trial(learned, known[:: 1 + len(known) // (2 * ENOUGH_HELD_OUT)]))
            found += len(known)
        end = start
    return trials if found >= FEWEST_LATE else []


def class_sizes(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """How many distinct samples each class has."""
    n_classes = int(y.max()) + 1
    return np.bincount(np.unique(groups * n_classes + y) % n_classes)


def held_out_weights(rows: np.ndarray, y: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How many distinct samples each held-out row stands for, so that every class weighs as in the collection."""
    of_group = np.full(groups.max() + 1, np.inf)
    np.minimum.at(of_group, groups, weights)
    leaders = np.unique(groups, return_index=True)[1]
    in_collection = np.bincount(y[leaders], of_group)
    own = of_group[groups[rows]]
    return own * in_collection[y[rows]] / np.bincount(y[rows], own)[y[rows]]
