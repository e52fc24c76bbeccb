"""`evaluate`, for Python callers."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from kinsift.api.estimator import OpenSetClassifier
from kinsift.api.inputs import given, kind_of, labelled
from kinsift.errors import EvaluationWarning
from kinsift.evaluation.comparison import Evaluation, Protocol, compare
from kinsift.inputs.labels.dates import with_iso_dates


def evaluate(
    X: Any,
    y: Any,
    methods: str | Iterable[str] | Mapping[str, OpenSetClassifier] = "default",
    *,
    groups: Any = None,
    dates: Any = None,
    splits: int = 6,
    split_by: str = "auto",
    baselines: bool = True,
    false_unknown_rate: float = 0.05,
    random_state: int = 0,
    background: Any = None,
    background_labels: Any = None,
    unlabelled: Any = None,
) -> Evaluation:
    """Measure methods on held-out families, beside the nearest-neighbour and forest baselines.

    X and y are as for `OpenSetClassifier.fit`. `methods` are names, or a dict of unfitted classifiers under names of
    your own, of which the first sets the device and how X is read.
    """
    settings: dict[str, Any] = {"false_unknown_rate": false_unknown_rate, "random_state": random_state}
    if not isinstance(methods, Mapping):
        names = [methods] if isinstance(methods, str) else methods
        methods = {name: OpenSetClassifier(name, **settings) for name in names}
    recipes = {name: classifier._recipe() for name, classifier in methods.items()}
    for recipe in recipes.values():
        recipe.check()
    first = next(iter(methods.values()), OpenSetClassifier())
    kind = first.kind or kind_of(X)
    batch, labels = labelled(given(X, kind, first._reading()), y, groups, dates)
    origins, notes = with_iso_dates(batch.origins)
    result = compare(
        replace(batch, origins=origins),
        labels,
        recipes,
        Protocol(splits, split_by, random_state, false_unknown_rate, baselines),
        extra=first._extra(kind, background, background_labels, unlabelled),
        device=first.device,
    )
    result.warnings[:0] = notes
    for warning in result.warnings:
        warnings.warn(warning, EvaluationWarning, stacklevel=2)
    return result
