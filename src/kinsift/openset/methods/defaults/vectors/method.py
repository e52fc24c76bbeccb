"""The default for tables, traces and graphs: a forest and local kernels. docs/default.md gives the reasons."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from kinsift._util.checks import created, positive
from kinsift._util.fields import learned
from kinsift.openset.methods.defaults.vectors.ensemble import Ensemble
from kinsift.openset.methods.defaults.vectors.fusion import PRIOR, learn_weights
from kinsift.openset.methods.defaults.vectors.margin import class_offsets, loosest_threshold, trial_offset
from kinsift.openset.methods.defaults.vectors.scorer import Scorer
from kinsift.openset.methods.defaults.vectors.settings import ScoringSettings
from kinsift.openset.numerics.blas import one_blas_thread
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors
from kinsift.openset.thinning import by_class
from kinsift.openset.trials import CLASS_FOLDS, MANY_CLASSES, Trial, plan_trials

CLASS_TRIAL_ROWS, ROWS_PER_CLASS = 2000, 20  # enough to learn from when estimating how unseen classes score


@dataclass(kw_only=True)
class VectorDefault(ScoringSettings, Recognizer):
    """Learns from at most `max_rows` rows, cutting the largest classes first, and `max_class_rows` of any one."""

    trees: int = 200
    max_rows: int = 65_536
    max_class_rows: int = 8192

    ensemble: Ensemble = learned()
    weights: np.ndarray = learned()  # of the members
    class_offsets: np.ndarray = learned()  # taken off a score, by its nearest class

    def __post_init__(self) -> None:
        positive(trees=self.trees, max_rows=self.max_rows, max_class_rows=self.max_class_rows)
        self.check()

    @property
    def rows_worth_keeping(self) -> int:
        """A model need keep no more: those that are learned from, and some to hold out."""
        return self.max_rows * 5 // 4

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.ensemble, self)

    @one_blas_thread()
    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        rng = np.random.default_rng(run.seed % 2**64)
        row_trials, class_trials = plan_trials(data.y, data.groups, rng)
        whiten = data.n_classes < MANY_CLASSES  # a search through many is too slow to repeat for a small gain
        steps, total = count(), len(row_trials) + len(class_trials) + 1

        def learn(allowed: np.ndarray, most: int) -> Ensemble:
            run.progress("fitting", next(steps), total)
            return self._learn(data, np.flatnonzero(allowed), most, whiten, rng)

        def scores(trial: Trial, most: int) -> list[np.ndarray]:
            # All is fitted anew: leaving a row out of the neighbours alone would flatter it, as the trees have seen it.
            scorer = Scorer(learn(trial.learned, most), self)
            tested = data.x[np.append(trial.known, trial.strangers)]
            parts = scorer.in_chunks(tested, lambda each: np.column_stack([each.logs, each.beyond]))
            return np.split(np.concatenate(parts), [len(trial.known)])

        def novelty(table: np.ndarray) -> np.ndarray:
            return (table[:, :-1] * self.weights).sum(axis=1) + table[:, -1]

        held = [scores(trial, self.max_rows)[0] for trial in row_trials]
        left_out = [scores(trial, max(CLASS_TRIAL_ROWS, ROWS_PER_CLASS * data.n_classes)) for trial in class_trials]
        trials = [(known[:, :-1], new[:, :-1]) for known, new in left_out]
        self.weights = learn_weights(trials, len(PRIOR) - (not whiten), data.n_classes, rng)
        self._adopt(learn(np.ones(len(data.y), bool), self.max_rows))
        run.progress("fitting", total, total)
        known = _joined(map(novelty, held))
        unknown = _joined(novelty(new) + trial_offset(known, novelty(old)) for old, new in left_out)
        classes = _joined(data.y[trial.strangers] for trial in class_trials).astype(int)
        loosest = loosest_threshold(known, unknown)
        self.class_offsets = class_offsets(np.bincount(data.y), loosest, unknown)
        return HeldOut(known, unknown, classes, loosest)

    @one_blas_thread()
    def narrow(self, data: TrainingSet, classes: np.ndarray, run: Run) -> HeldOut | None:
        if data.n_classes < CLASS_FOLDS:  # so few give lower scores, and need a threshold of their own
            return self.fit(data, run)
        rng = np.random.default_rng(run.seed % 2**64)
        whiten = self.ensemble.whitening is not None
        self._adopt(self._learn(data, np.arange(len(data.y)), self.max_rows, whiten, rng))
        self.class_offsets = self.class_offsets[classes]
        return None

    def _learn(
        self, data: TrainingSet, rows: np.ndarray, most: int, whiten: bool, rng: np.random.Generator
    ) -> Ensemble:
        rows = by_class(rows, data.y, min(most, self.max_rows), self.max_class_rows, rng)
        return Ensemble.fit(data.x, data.y, rows, self.trees, whiten, rng)

    def _adopt(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        vars(self).pop("scorer", None)

    def recognize(self, x: Vectors) -> Recognition:
        found = self.scorer.recognize(x, self.weights)
        return replace(found, novelty=found.novelty - self.class_offsets[found.nearest])

    def embed(self, x: Vectors) -> Vectors:
        return self.ensemble.columns.sketch(x)


def _joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0), *parts])


def vector_default(**options: Any) -> Recognizer:
    return created(VectorDefault, "the default method", options)
