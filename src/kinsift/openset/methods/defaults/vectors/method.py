"""The default for tables, traces and graphs: a forest and local kernels. docs/default.md gives the reasons."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np

from kinsift._util.checks import created, positive
from kinsift.openset.methods.defaults.vectors.ensemble import Doubts, Ensemble
from kinsift.openset.methods.defaults.vectors.fusion import PRIOR, learn_weights
from kinsift.openset.methods.defaults.vectors.margin import allowances, loosest_threshold, trial_offset
from kinsift.openset.numerics.blas import one_blas_thread
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors
from kinsift.openset.thinning import CLASS_FOLDS, MANY_CLASSES, Trial, by_class, plan_trials

CLASS_TRIAL_ROWS, ROWS_PER_CLASS = 2000, 20  # enough to learn from when estimating how unseen classes score


@dataclass
class VectorDefault(Recognizer):
    """Learns from at most `max_rows` rows, cutting the largest classes first, and `max_class_rows` of any one."""

    trees: int = 200
    max_rows: int = 65_536
    max_class_rows: int = 8192
    panel: Ensemble | None = None
    weights: np.ndarray = field(default_factory=PRIOR.copy)
    allowances: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def rows_worth_keeping(self) -> int:
        """A model need keep no more: those that are learned from, and some to hold out."""
        return self.max_rows * 5 // 4

    @one_blas_thread()
    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        rng = np.random.default_rng(run.seed % 2**64)
        row_trials, class_trials = plan_trials(data.y, data.groups, rng)
        whiten = data.n_classes < MANY_CLASSES  # a search through many is too slow to repeat for a small gain
        steps, total = count(), len(row_trials) + len(class_trials) + 1

        def learn(allowed: np.ndarray, most: int) -> Ensemble:
            run.progress("fitting", next(steps), total)
            return self._learn(data, np.flatnonzero(allowed), most, whiten, rng)

        def doubts(trial: Trial, most: int) -> tuple[Doubts, Doubts]:
            # All is fitted anew: leaving a row out of the neighbours alone would flatter it, as the trees have seen it.
            logs, beyond = learn(trial.learned, most).doubts(data.x[np.append(trial.known, trial.strangers)])
            cut = len(trial.known)
            return Doubts(logs[:cut], beyond[:cut]), Doubts(logs[cut:], beyond[cut:])

        held = [doubts(trial, self.max_rows)[0] for trial in row_trials]
        left_out = [doubts(trial, max(CLASS_TRIAL_ROWS, ROWS_PER_CLASS * data.n_classes)) for trial in class_trials]
        trials = [(known.logs, new.logs) for known, new in left_out]
        self.weights = learn_weights(trials, len(PRIOR) - (not whiten), data.n_classes, rng)
        self.panel = learn(np.ones(len(data.y), bool), self.max_rows)
        run.progress("fitting", total, total)
        known = _joined(each.novelty(self.weights) for each in held)
        unknown = _joined(
            new.novelty(self.weights) + trial_offset(known, old.novelty(self.weights)) for old, new in left_out
        )
        classes = _joined(data.y[trial.strangers] for trial in class_trials).astype(int)
        loosest = loosest_threshold(known, unknown)
        self.allowances = allowances(np.bincount(data.y), loosest, unknown)
        return HeldOut(known, unknown, classes, loosest)

    @one_blas_thread()
    def narrow(self, data: TrainingSet, classes: np.ndarray, run: Run) -> HeldOut | None:
        if data.n_classes < CLASS_FOLDS:  # so few leave less to doubt, and need a threshold of their own
            return self.fit(data, run)
        rng, whiten = np.random.default_rng(run.seed % 2**64), len(self.weights) == len(PRIOR)
        self.panel = self._learn(data, np.arange(len(data.y)), self.max_rows, whiten, rng)
        self.allowances = self.allowances[classes]
        return None

    def _learn(
        self, data: TrainingSet, rows: np.ndarray, most: int, whiten: bool, rng: np.random.Generator
    ) -> Ensemble:
        rows = by_class(rows, data.y, min(most, self.max_rows), self.max_class_rows, rng)
        return Ensemble.fit(data.x, data.y, rows, self.trees, whiten, rng)

    def recognize(self, x: Vectors) -> Recognition:
        assert self.panel is not None, "fit comes first"
        found = self.panel.recognize(x, self.weights)
        return replace(found, novelty=found.novelty - self.allowances[found.nearest])

    def embed(self, x: Vectors) -> Vectors:
        assert self.panel is not None, "fit comes first"
        return self.panel.columns.sketch(x)


def _joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0), *parts])


def vector_default(**options: Any) -> Recognizer:
    recognizer = created(VectorDefault, "the default method", options)
    positive(**options)
    return recognizer
