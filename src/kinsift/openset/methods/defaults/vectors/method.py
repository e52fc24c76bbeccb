"""The default for tables, traces and graphs: a forest and local kernels. docs/default.md gives the reasons."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from kinsift._util.checks import created
from kinsift._util.fields import learned
from kinsift.openset.methods.defaults.vectors.ensemble import Ensemble
from kinsift.openset.methods.defaults.vectors.scorer import (
    SCREENED_CHUNK,
    Answers,
    Scorer,
    cascade,
    joined,
    recognition,
)
from kinsift.openset.methods.defaults.vectors.screen import Band, Screen
from kinsift.openset.methods.defaults.vectors.settings import Settings
from kinsift.openset.numerics.blas import one_blas_thread
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors
from kinsift.openset.thinning import class_quotas
from kinsift.openset.trials import CLASS_FOLDS, MANY_CLASSES

Result = TypeVar("Result")


@dataclass(kw_only=True)
class VectorDefault(Settings, Recognizer):
    ensemble: Ensemble = learned()
    weights: np.ndarray = learned()  # of the members
    class_offsets: np.ndarray = learned()  # taken off a score, by its best supported class
    class_boosts: np.ndarray = learned()  # of each class's support
    screen: Screen | None = learned()
    band: Band | None = learned()

    @property
    def rows_worth_keeping(self) -> int:
        """A model need keep no more: those that are learned from, and some to hold out."""
        return self.max_rows * 5 // 4

    def rows_learned(self, sizes: np.ndarray) -> np.ndarray:
        return class_quotas(sizes, self.max_rows, self.max_class_rows)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.ensemble, self)

    @one_blas_thread()
    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        from kinsift.openset.methods.defaults.vectors.fitting import Learner, cross_validate

        whiten = data.n_classes < MANY_CLASSES  # a search through many is too slow to repeat for a small gain
        learner = Learner(data, self, whiten, run.seed)
        self._adopt(learner.learn_all())
        self.weights, self.class_offsets, self.class_boosts, self.band, held_out = cross_validate(learner, run.progress)
        self.screen = self.scorer.new_screen() if self.band else None
        if len(held_out.known) or data.n_classes >= CLASS_FOLDS:
            return held_out
        # Nothing shows how far a class reaches, so only what is all but a training row gets its name.
        threshold = self.recognize(data.x[self.ensemble.rows]).novelty.max() + np.log(2)
        return replace(held_out, floor=threshold, ceiling=threshold)

    @one_blas_thread()
    def narrow(self, data: TrainingSet, classes: np.ndarray, run: Run) -> HeldOut | None:
        from kinsift.openset.methods.defaults.vectors.fitting import Learner

        if data.n_classes < CLASS_FOLDS:  # so few give lower scores, and need a threshold of their own
            return self.fit(data, run)
        self._adopt(Learner(data, self, self.ensemble.whitening is not None, run.seed).learn_all())
        self.class_offsets, self.class_boosts = self.class_offsets[classes], self.class_boosts[classes]
        return None

    def _adopt(self, ensemble: Ensemble) -> None:
        self.ensemble, self.screen, self.band = ensemble, None, None
        vars(self).pop("scorer", None)

    def recognize(self, x: Vectors) -> Recognition:
        classes, boosts = self.ensemble.classes, self.class_boosts
        found, best_supported = joined(self._asked(x, lambda answers: recognition(answers, classes, boosts, self)))
        return replace(found, novelty=found.novelty - self.class_offsets[best_supported])

    def class_support(self, x: Vectors) -> np.ndarray:
        return np.concatenate(self._asked(x, lambda answers: answers.support)) * self.class_boosts

    def _asked(self, x: Vectors, digest: Callable[[Answers], Result]) -> list[Result]:
        scorer, screen, band = self.scorer, self.screen, self.band

        def in_full(views: dict[str, np.ndarray], rows: np.ndarray | slice = slice(None)) -> Answers:
            return scorer.full_scores({name: view[rows] for name, view in views.items()}, screen).answers(self.weights)

        if screen is None or band is None:
            return scorer.in_chunks(x, lambda views: digest(in_full(views)))

        def screened(views: dict[str, np.ndarray]) -> Result:
            return digest(cascade(scorer.quick_scores(views, screen), partial(in_full, views), band, self.weights))

        return scorer.in_chunks(x, screened, SCREENED_CHUNK)

    def embed(self, x: Vectors) -> Vectors:
        return self.ensemble.columns.sketch(x)


def vector_default(**options: Any) -> Recognizer:
    return created(VectorDefault, "the default method", options)
