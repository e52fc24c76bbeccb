"""`evaluate`, for Python callers."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

from sklearn.base import BaseEstimator

from kinsift.api.estimator import OpenSetClassifier
from kinsift.api.inputs import given, kind_of, labelled
from kinsift.errors import EvaluationWarning, SettingError
from kinsift.evaluation.comparison import Protocol, compare
from kinsift.evaluation.result import Evaluation
from kinsift.evaluation.trial import ends_in_classifier
from kinsift.inputs.labels.dates import with_iso_dates


def evaluate(
    X: Any,
    y: Any,
    methods: str | Iterable[str] | BaseEstimator | Mapping[str, Any] = "default",
    *,
    groups: Any = None,
    dates: Any = None,
    splits: int = 6,
    split_by: Literal["auto", "random", "time"] = "auto",
    cut_date: Any = None,
    baselines: bool = True,
    false_unknown_rate: float = 0.05,
    random_state: int = 0,
    background: Any = None,
    background_labels: Any = None,
    unlabelled: Any = None,
) -> Evaluation:
    """Measure methods on held-out families, beside the nearest-neighbour and forest baselines.

    Each split holds out a third of the families, and tests on them and on unseen samples of the others. The figures
    include the OSCR of Dhamija, Günther and Boult, "Reducing network agnostophobia", 2018.

    Parameters
    ----------
    X, y : N samples and their N labels, as for `OpenSetClassifier.fit`, of at least three families.
    methods : names from `kinsift methods`, an estimator, or a dict of either under names of your own. An estimator is
        an `OpenSetClassifier`, a Pipeline that ends in one, or anything with `fit` and `score_samples`. The first
        `OpenSetClassifier` sets the device and how X is read.
    groups : N values. Samples that share one are duplicates, and never lie on both sides of a split.
    dates : N dates, as text or date objects.
    splits : how many times to hold families out.
    split_by : "random", "time", or "auto" for by time where most samples have dates.
    cut_date : the first date of the test period. By default that period holds the latest quarter of the samples.
    baselines : whether to measure the two baselines too.
    false_unknown_rate : for the methods given by name, the baselines, and the estimators of other libraries.
    random_state : fixes the splits, and the fits of the methods given by name.
    background, background_labels, unlabelled : as for `OpenSetClassifier.fit`, and the same in every split.

    Returns
    -------
    An `Evaluation`: its `summary` ranks the methods, `scores` holds each sample's answer, and `by_period()` and
    `area_under_time()` follow the figures over time.
    """
    cut_text = None if cut_date is None else str(cut_date)
    protocol = Protocol(splits, split_by, random_state, false_unknown_rate, baselines, cut_text)
    settings: dict[str, Any] = {"false_unknown_rate": false_unknown_rate, "random_state": random_state}
    estimators = {
        name: OpenSetClassifier(method, **settings) if isinstance(method, str) else method
        for name, method in _by_name(methods).items()
    }
    contenders = {name: _recipe_or_estimator(name, estimator) for name, estimator in estimators.items()}
    first = next((each for each in estimators.values() if isinstance(each, OpenSetClassifier)), OpenSetClassifier())
    kind = first.kind or kind_of(X)
    samples = given(X, kind, first._reading())
    batch, labels = labelled(samples, y, groups, dates)
    origins, notes = with_iso_dates(batch.origins)
    extra = first._extra(kind, background, background_labels, unlabelled)
    result = compare(replace(batch, origins=origins), labels, contenders, protocol, extra=extra, device=first.device)
    result.score_columns["row"] = samples.rows[result.score_columns["row"]]  # unreadable files leave gaps
    result.warnings[:0] = notes
    for warning in result.warnings:
        warnings.warn(warning, EvaluationWarning, stacklevel=2)
    return result


def _by_name(methods: Any) -> Mapping[str, Any]:
    if isinstance(methods, Mapping):
        return methods
    is_single = isinstance(methods, str | BaseEstimator) or not isinstance(methods, Iterable)
    named: dict[str, Any] = {}
    for method in [methods] if is_single else methods:
        name = method if isinstance(method, str) else type(method).__name__
        if named.setdefault(name, method) != method:
            raise SettingError(f"two methods are called {name}: give a dict, with a name for each")
    return named


def _recipe_or_estimator(name: str, estimator: Any) -> Any:
    if isinstance(estimator, OpenSetClassifier):
        recipe = estimator._recipe()
        recipe.check()
        return recipe
    # scikit-learn declares this capability by the method's presence alone.
    gives_scores = hasattr(estimator, "score_samples") and not isinstance(estimator, type)
    if not (ends_in_classifier(estimator) or gives_scores):
        raise SettingError(
            f"{name} cannot be evaluated: give an OpenSetClassifier, a Pipeline that ends in one, "
            "or an estimator with fit and score_samples"
        )
    return estimator
