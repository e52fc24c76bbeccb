"""The scikit-learn face of a model."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from kinsift.api.analyst import AnalystMixin
from kinsift.api.inputs import Given, checked_labels, given, kind_of, labelled
from kinsift.errors import InputError, SettingError
from kinsift.inputs.options import ReadOptions
from kinsift.model.model import ExtraData, Model
from kinsift.model.recipe import Recipe
from kinsift.model.train import condenser, train
from kinsift.samples import Kind


class OpenSetClassifier(AnalystMixin, ClassifierMixin, BaseEstimator):
    """Name each sample's class, or say that it is like none seen in training.

    X is an array, sparse matrix or DataFrame, N x H x W (x C) images, a list of token lists, a list of sparse
    adjacency matrices, or a list of paths to programs.

    Parameters
    ----------
    method : a name from `kinsift methods`.
    encoder, loss, detector : a combination of your own, in place of `method`. The encoder may be a PyTorch module.
    options : further settings of the method.
    views : for programs, any of "code", "imports" and "strings".
    false_unknown_rate : the share of known samples that may be called unknown.
    rule : "calibrated", or "published" for the decision rule of the method's own paper.
    unknown_label : what `predict` says for an unknown. By default "unknown" for text labels and -1 for numbers.
    kind : "table", "image", "sequence", "graph" or "program". By default it is told from X.
    device : where networks train. "auto" takes a GPU if there is one.
    n_jobs, cache : for programs, the number of workers (by default one per core) and whether to use the store.
    passwords, base_address : for archives, besides "infected", and for raw memory dumps. Neither is saved.
    scheduler : the address of a Dask scheduler, on whose cluster files are then read.
    random_state : the same data and seed give the same model.

    Attributes
    ----------
    classes_, unknown_label_, threshold_ : the known labels, the unknown one, and the score above which it is given.
    n_features_in_, feature_names_in_ : for tables.
    """

    def __init__(
        self,
        method: str = "default",
        *,
        encoder: Any = None,
        loss: Any = None,
        detector: Any = None,
        options: dict[str, Any] | None = None,
        views: Any = None,
        false_unknown_rate: float = 0.05,
        rule: str | None = None,
        unknown_label: Any = None,
        kind: Kind | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        cache: bool = True,
        passwords: Any = (),
        base_address: int | None = None,
        scheduler: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.encoder = encoder
        self.loss = loss
        self.detector = detector
        self.options = options
        self.views = views
        self.false_unknown_rate = false_unknown_rate
        self.rule = rule
        self.unknown_label = unknown_label
        self.kind = kind
        self.device = device
        self.n_jobs = n_jobs
        self.cache = cache
        self.passwords = passwords
        self.base_address = base_address
        self.scheduler = scheduler
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        background: Any = None,
        background_labels: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Learn the classes afresh. Samples that share a value of `groups` are duplicates of one another."""
        recipe = self._recipe()
        recipe.check()
        X = list(X) if isinstance(X, Iterator) else X
        kind = self.kind or kind_of(X)
        unknown_label = _unknown_label(self.unknown_label, checked_labels(y))
        batch, labels = labelled(given(X, kind, self._reading(), condenser(recipe, kind)), y, groups)
        if batch.failures and not batch.origins:
            raise InputError(f"no file could be read: {batch.failures[0].origin.id}: {batch.failures[0].reason}")
        extra = self._extra(kind, background, background_labels, unlabelled)
        extra.warn_if_unused(recipe, kind)
        model = train(batch, labels, recipe, extra=extra, device=self.device)
        self._adopt(replace(model, unknown_label=unknown_label))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A known label, or `unknown_label_`."""
        _, nearest, rejected = self._judge(X)
        return self._labels(np.where(rejected, -1, nearest))

    def predict_nearest(self, X: Any) -> np.ndarray:
        """The closest known label, however far it is. Only an unreadable file gets `unknown_label_`."""
        nearest = self._judge(X)[1]
        return self.classes_[nearest] if (nearest >= 0).all() else self._labels(nearest)

    def novelty_score(self, X: Any) -> np.ndarray:
        """Higher is more novel. An unreadable file scores infinity."""
        return self._judge(X)[0]

    def p_value(self, X: Any) -> np.ndarray:
        """About the share of known samples that are at least this novel."""
        novelty = self.novelty_score(X)
        return self.model_.calibration.p_values(novelty)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, where "unknown" is the right answer for any label not seen in training."""
        _, nearest, rejected = self._judge(X)
        positions = {label: position for position, label in enumerate(self.classes_.tolist())}
        truth = [positions.get(label, -1) for label in checked_labels(y).tolist()]
        return float(accuracy_score(truth, np.where(rejected, -1, nearest), sample_weight=sample_weight))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one data-only file, which `kinsift.load` and the commands open."""
        check_is_fitted(self)
        self.model_.save(Path(path))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _recipe(self) -> Recipe:
        views = self.views.split(",") if isinstance(self.views, str) else self.views
        seed = self.random_state
        return Recipe(
            self.method,
            self.encoder,
            self.loss,
            self.detector,
            dict(self.options or {}),
            None if views is None else tuple(view.strip() for view in views),
            float(self.false_unknown_rate),
            self.rule,
            int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)),
        )

    def _reading(self) -> ReadOptions:
        jobs = self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
        passwords = (self.passwords,) if isinstance(self.passwords, str) else tuple(self.passwords)
        return ReadOptions(
            jobs, self.cache, passwords=passwords, base_address=self.base_address, scheduler=self.scheduler
        )

    def _extra(self, kind: Kind, background: Any, background_labels: Any, unlabelled: Any) -> ExtraData:
        extra = ExtraData()
        if background is not None:
            samples = given(background, kind, self._reading())
            labels = None if background_labels is None else labelled(samples, background_labels)[1]
            extra = ExtraData(samples.batch.samples, labels)
        if unlabelled is not None:
            extra = replace(extra, unlabelled=given(unlabelled, kind, self._reading()).batch.samples)
        return extra

    def _adopt(self, model: Model) -> None:
        self.unknown_label_ = _unknown_label(model.unknown_label, model.families)
        self.model_ = model
        self.classes_ = model.families
        self.threshold_ = model.calibration.threshold
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if (columns := model.featurizer.input_columns) is not None:
            self.n_features_in_ = len(columns)
            if model.featurizer.matches_columns_by_name:
                self.feature_names_in_ = np.array(columns, object)

    def _given(self, X: Any) -> Given:
        check_is_fitted(self)
        samples, featurizer = given(X, self.model_.kind, self._reading()), self.model_.featurizer
        by_position = featurizer.input_columns is not None and not featurizer.matches_columns_by_name
        if by_position and np.ndim(samples.batch.samples) == 2:
            width, name = samples.batch.samples.shape[1], type(self).__name__
            if width != self.n_features_in_:  # in scikit-learn's words
                raise InputError(
                    f"X has {width} features, but {name} is expecting {self.n_features_in_} features as input"
                )
        return samples

    def _judge(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each sample's novelty, the position of its nearest class or -1, and whether it is rejected."""
        samples = self._given(X)
        count, rows = samples.count, samples.rows
        novelty, nearest, rejected = np.full(count, np.inf), np.full(count, -1), np.ones(count, bool)
        if len(rows) or not count:
            judged = self.model_.judge(samples.batch.samples)
            novelty[rows], nearest[rows], rejected[rows] = judged.novelty, judged.nearest, judged.rejected
        return novelty, nearest, rejected

    def _labels(self, positions: np.ndarray) -> np.ndarray:
        """Position -1 is the unknown label."""
        alike = isinstance(self.unknown_label_, str) == (self.classes_.dtype.kind == "U")
        return np.array([*self.classes_.tolist(), self.unknown_label_], None if alike else object)[positions]


def load(path: str | os.PathLike[str], *, encoder: Any = None) -> OpenSetClassifier:
    """Open a model file. One trained with a module of your own needs a like `encoder` to load the weights into."""
    model = Model.load(Path(path), encoder)
    recipe = model.recipe
    classifier = OpenSetClassifier(
        recipe.method,
        encoder=recipe.encoder if encoder is None else encoder,
        loss=recipe.loss,
        detector=recipe.detector,
        options=dict(recipe.options) or None,
        views=recipe.views,
        false_unknown_rate=recipe.false_unknown_rate,
        rule=recipe.rule,
        unknown_label=model.unknown_label,
        kind=model.kind,
        random_state=recipe.seed,
    )
    classifier._adopt(model)
    return classifier


def _unknown_label(chosen: Any, labels: np.ndarray) -> Any:
    label = chosen.item() if isinstance(chosen, np.generic) else chosen
    if label is None:
        label = "unknown" if labels.dtype.kind == "U" else -1
    if not isinstance(label, str | int | float):
        raise SettingError(f"unknown_label must be text or a number, not {label!r}")
    if label in np.unique(labels).tolist():
        raise InputError(
            f"{label!r} is both a training label and the label for unknowns: "
            "leave those samples out, or choose another unknown_label="
        )
    return label
