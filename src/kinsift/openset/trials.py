"""Which rows to hold out, so that a method can measure itself."""

from __future__ import annotations

from itertools import cycle
from typing import NamedTuple

import numpy as np

FOLDS = 5
ENOUGH_HELD_OUT = 1000  # then a 5% rate is known to within 0.7 points
CLASS_FOLDS = 3
MANY_CLASSES = 100  # then one fold leaves out enough of them
CLASS_TRIAL_TESTED = 400


class Trial(NamedTuple):
    learned: np.ndarray  # a mask
    known: np.ndarray  # rows to score whose class is learned
    strangers: np.ndarray  # and rows whose class is not


def plan_trials(y: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> tuple[list[Trial], list[Trial]]:
    """Trials that hold out rows, which set the threshold, and trials that also hold out whole classes."""

    def trial(held: np.ndarray, most_known: int, most_strangers: int) -> Trial:
        rows = rng.permutation(np.flatnonzero(held))
        is_known = np.isin(y[rows], y[~held])
        return Trial(~held, rows[is_known][:most_known], rows[~is_known][:most_strangers])

    rows_out = _row_folds(y, groups, rng)
    row_trials = [each for held in rows_out if len((each := trial(held, 2 * ENOUGH_HELD_OUT, 0)).known)]
    class_trials = []
    for classes_out, also_out in zip(_class_folds(y, rng), cycle(rows_out or [np.zeros(len(y), bool)])):
        also_out = also_out & np.isin(y, y[~also_out])  # which must not take a class with it
        class_trials.append(trial(classes_out | also_out, CLASS_TRIAL_TESTED, CLASS_TRIAL_TESTED))
    if not row_trials and not class_trials:  # two classes of one sample each
        class_trials = [trial(held, 0, CLASS_TRIAL_TESTED) for held in rows_out]
    return row_trials, class_trials


def _row_folds(y: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Masks of rows to hold out in turn, until enough are. Each takes whole groups, evenly from the classes."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    folds = max(FOLDS, len(first) // ENOUGH_HELD_OUT)
    fold = np.empty(len(first), int)
    fold[np.lexsort((rng.random(len(first)), y[first]))] = np.arange(len(first)) % folds
    needed = min(folds, len(first), round(ENOUGH_HELD_OUT * folds / len(first)))
    return [fold[group] == turn for turn in range(needed if len(first) > 1 else 0)]


def _class_folds(y: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Masks of whole classes to hold out in turn. Of two classes, the one that remained would score unlike them."""
    n_classes = int(y.max()) + 1
    fold = rng.permutation(n_classes) % CLASS_FOLDS
    turns = 0 if n_classes < CLASS_FOLDS else 1 if n_classes >= MANY_CLASSES else CLASS_FOLDS
    return [fold[y] == turn for turn in range(turns)]
