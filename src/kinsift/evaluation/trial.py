"""One split, and how a method, a baseline or a scikit-learn estimator answers its test samples."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import Pipeline

from kinsift.api.estimator import OpenSetClassifier
from kinsift.evaluation.baselines import BASELINES, nearest_neighbour
from kinsift.model.model import ExtraData
from kinsift.model.recipe import Recipe
from kinsift.model.train import train
from kinsift.openset.calibration import calibrate
from kinsift.openset.recognizer import HeldOut, Vectors
from kinsift.openset.training.holdout import held_out_rows
from kinsift.samples import Batch, take_rows

_CALIBRATING_SHARE = 0.2  # of the training samples, for an estimator that has no threshold of kinsift's


class Answers(NamedTuple):
    nearest: np.ndarray
    novelty: np.ndarray
    rejected: np.ndarray


def ends_in_classifier(estimator: Any) -> bool:
    return isinstance(estimator, Pipeline) and isinstance(estimator[-1], OpenSetClassifier)


def _fitted(estimator: Any, x: Any, y: np.ndarray) -> Any:
    fresh = clone(estimator, safe=False)  # an object without `get_params` is copied whole
    fresh.fit(x, y)
    return fresh


@dataclass(frozen=True)
class Trial:
    """The seed and the rate are those of the baselines and of other libraries' estimators."""

    train: Batch
    labels: np.ndarray
    test: Batch
    extra: ExtraData
    seed: int
    false_unknown_rate: float

    def by_recipe(self, recipe: Recipe, device: str) -> Answers:
        model = train(self.train, self.labels, recipe, extra=self.extra, device=device)
        judged = model.judge(self.test.samples)
        return Answers(model.families[judged.nearest], judged.novelty, judged.rejected)

    @cached_property
    def vectors(self) -> tuple[Vectors, Vectors]:
        """The default's features of the training and the test samples."""
        featurizer = Recipe().build(self.train.kind)[0].fit(self.train.samples)
        return featurizer.transform(self.train.samples), featurizer.transform(self.test.samples)

    def by_baseline(self, name: str, vectors: tuple[Vectors, Vectors]) -> Answers:
        scores = BASELINES[name](vectors[0], self.labels, vectors[1], self.seed)
        return Answers(scores.nearest, scores.novelty, scores.novelty > self._threshold(scores.held_out))

    def by_estimator(self, estimator: Any) -> Answers:
        return self._by_pipeline(estimator) if ends_in_classifier(estimator) else self._by_scorer(estimator)

    def _by_pipeline(self, pipeline: Pipeline) -> Answers:
        """Step by step, since a Pipeline neither transforms the extra samples nor passes on `predict_nearest`."""
        *steps, (_, classifier) = clone(pipeline).steps
        transformers = Pipeline(steps or [("unchanged", "passthrough")])
        x = transformers.fit_transform(self.train.samples, self.labels)
        extra = {"background": self.extra.background, "unlabelled": self.extra.unlabelled}
        extra = {name: transformers.transform(samples) for name, samples in extra.items() if samples is not None}
        classifier.set_params(unknown_label=None)  # the labels here are numbers from 0
        dates = [origin.date for origin in self.train.origins]
        classifier.fit(x, self.labels, dates=dates, background_labels=self.extra.background_labels, **extra)
        test = transformers.transform(self.test.samples)
        rejected = classifier.predict(test) == classifier.unknown_label_
        return Answers(classifier.predict_nearest(test), classifier.novelty_score(test), rejected)

    def _by_scorer(self, estimator: Any) -> Answers:
        """A first fit gives the threshold. Where the estimator names no family, the nearest neighbour does."""
        held = held_out_rows(self.labels, np.arange(len(self.labels)), _CALIBRATING_SHARE, self.seed)
        kept, held = np.flatnonzero(~held), np.flatnonzero(held)
        first = _fitted(estimator, take_rows(self.train.samples, kept), self.labels[kept])
        threshold = self._threshold(-first.score_samples(take_rows(self.train.samples, held if len(held) else kept)))
        fitted = _fitted(estimator, self.train.samples, self.labels)
        novelty = -np.asarray(fitted.score_samples(self.test.samples), float)
        nearest = nearest_neighbour(self.vectors[0], self.labels, self.vectors[1], self.seed).nearest
        if isinstance(fitted, BaseEstimator) and is_classifier(fitted):
            predicted = fitted.predict(self.test.samples)
            nearest = np.where(np.isin(predicted, self.labels), predicted, nearest).astype(self.labels.dtype)
        return Answers(nearest, novelty, novelty > threshold)

    def _threshold(self, held_out: np.ndarray) -> float:
        return calibrate(HeldOut(held_out), self.false_unknown_rate).threshold
