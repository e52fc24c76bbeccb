"""The scikit-learn face of a model."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from kinsift._util.setting_types import check_values
from kinsift.api.analyst import AnalystMixin
from kinsift.api.files_met import FilesMet
from kinsift.api.inputs import Given, checked_labels, given, kind_of, labelled
from kinsift.api.weights import copies_for
from kinsift.errors import InputError, SettingError
from kinsift.inputs.options import Limits, ReadOptions
from kinsift.model.classify import best_named
from kinsift.model.empty import empty_model
from kinsift.model.fit_trial import check_fit
from kinsift.model.model import ExtraData, Model
from kinsift.model.probabilities import family_probabilities
from kinsift.model.recipe import Recipe
from kinsift.model.train import condenser, train
from kinsift.samples import Kind

_OPTION = "options__"


class OpenSetClassifier(AnalystMixin, ClassifierMixin, BaseEstimator):
    """Name each sample's class, or say that it is like none seen in training.

    X has one entry per sample. It is an array, sparse matrix or DataFrame of shape (n_samples, n_features), images of
    shape (n_samples, height, width[, channels]), a list of token lists, a list of sparse adjacency matrices, or a list
    of paths to programs.

    Parameters
    ----------
    method : str, default="default"
        A name from `kinsift methods`.
    encoder, loss, detector : str or object, optional
        A combination of your own, in place of `method`. The encoder may be a PyTorch module.
    options : dict, optional
        Further settings of the method. `set_params(options__trees=50)` and a grid search set one at a time.
    views : sequence of {"code", "imports", "strings"}, optional
        What to look at in a program. By default, all.
    false_unknown_rate : float, default=0.05
        The share of known samples that may be called unknown.
    max_unknown_named : float, optional
        The share of samples from unseen classes that may get a name. It overrules `false_unknown_rate`.
    rule : {"calibrated", "published"}, optional
        Whether the threshold decides, or the rule of the method's own paper. By default the method chooses.
    unknown_label : str or number, optional
        What `predict` says for an unknown. By default "unknown" for text labels and -1 for numbers.
    kind : {"table", "image", "sequence", "graph", "program"}, optional
        By default it is told from X.
    device : str, default="auto"
        Where networks train. "auto" takes a GPU if there is one.
    n_jobs : int, optional
        The number of workers that read programs. By default, one per core.
    cache : bool, default=True
        Whether programs that were read before come from the store.
    passwords : sequence of str, default=()
        For archives, besides "infected". They are not saved.
    base_address : int, optional
        Where raw memory dumps were loaded. It is not saved.
    limits : dict, optional
        Other limits on reading a file: any of file_bytes, unpacked_bytes, expansion, members, nesting, seconds and
        memory_bytes. They are not saved.
    scheduler : str, optional
        The address of a Dask scheduler, on whose cluster files are then read.
    random_state : int or RandomState, default=0
        The same data and seed give the same model.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The known labels, sorted.
    unknown_label_ : str or number
        What `predict` says for an unknown.
    threshold_ : float
        The novelty score above which a sample is unknown. It may be assigned.
    n_features_in_ : int
        For tables.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        For tables with named columns.

    Examples
    --------
    >>> model = OpenSetClassifier().fit([[0, 0], [0, 1], [1, 0], [8, 8], [8, 9], [9, 8]], list("aaabbb"))
    >>> model.predict([[0, 0], [-50, 90]]).tolist()
    ['a', 'unknown']
    """

    _files_met = FilesMet()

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
        max_unknown_named: float | None = None,
        rule: str | None = None,
        unknown_label: Any = None,
        kind: Kind | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        cache: bool = True,
        passwords: Any = (),
        base_address: int | None = None,
        limits: dict[str, Any] | None = None,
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
        self.max_unknown_named = max_unknown_named
        self.rule = rule
        self.unknown_label = unknown_label
        self.kind = kind
        self.device = device
        self.n_jobs = n_jobs
        self.cache = cache
        self.passwords = passwords
        self.base_address = base_address
        self.limits = limits
        self.scheduler = scheduler
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        dates: Any = None,
        background: Any = None,
        background_labels: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Learn the classes afresh.

        Parameters
        ----------
        X : samples, in any of the forms that the class describes
        y : array-like of shape (n_samples,)
            Labels, all text or all whole numbers.
        sample_weight : array-like of shape (n_samples,), optional
            A sample of weight n is learned as n copies, and one of weight 0 is left out. Weights that are not small
            whole numbers are scaled and rounded to such.
        groups : array-like of shape (n_samples,), optional
            Samples that share a value are duplicates, and calibration never splits them.
        dates : array-like of shape (n_samples,), optional
            When each sample was first seen. The default then calibrates on the latest period.
        background, background_labels, unlabelled : samples and labels, optional
            For the methods that use them. For programs, `background` is goodware.

        Returns
        -------
        self
        """
        recipe = self._recipe()
        recipe.check()
        X = list(X) if isinstance(X, Iterator) else X
        kind = self.kind or kind_of(X)
        unknown_label = _unknown_label(self.unknown_label, checked_labels(y))
        samples = given(X, kind, self._reading(), condenser(recipe, kind))
        batch, labels = labelled(samples, y, groups, dates)
        if batch.failures and not batch.origins:
            raise InputError(f"no file could be read: {batch.failures[0].origin.id}: {batch.failures[0].reason}")
        if sample_weight is not None:
            rows = np.repeat(np.arange(len(labels)), copies_for(sample_weight, samples.count)[samples.rows])
            batch, labels = batch.take(rows.tolist()), labels[rows]
        extra = self._extra(kind, background, background_labels, unlabelled)
        extra.warn_if_unused(recipe, kind)
        model = train(batch, labels, recipe, extra=extra, device=self.device)
        check_fit(model, self.device)
        self._adopt(replace(model, unknown_label=unknown_label))
        self.__dict__.pop("_files_met", None)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Name each sample. One that fits several classes gets the nearest; `classify` calls it ambiguous.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`, or `unknown_label_`.
        """
        _, nearest, rejected = self._judge(X)
        return self._labels(np.where(rejected, -1, nearest))

    def predict_nearest(self, X: Any) -> np.ndarray:
        """The closest known label, however far it is.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`. Only an unreadable file gets `unknown_label_`.
        """
        nearest = self._judge(X)[1]
        return self.classes_[nearest] if (nearest >= 0).all() else self._labels(nearest)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The chance of each class, if the sample is of a known one. `novelty_score` tells whether it is.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`. Rows sum to 1 and peak at `predict_nearest`. An unreadable file's is flat.
        """
        samples = self._given(X)
        if not len(self.classes_):
            return np.empty((samples.count, 0))
        probabilities = np.full((samples.count, len(self.classes_)), 1 / len(self.classes_))
        if len(samples.rows):
            probabilities[samples.rows] = family_probabilities(
                self.model_, self.model_.judge(samples.batch.samples, samples.batch.origins)
            )
        return probabilities

    def decision_function(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
            For two, the log-odds of the second, as in scikit-learn.
        """
        logs = np.log(self.predict_proba(X))
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def novelty_score(self, X: Any) -> np.ndarray:
        """How unlike every known class each sample is.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher is more novel, and above `threshold_` is unknown. An unreadable file scores infinity.
        """
        return self._judge(X)[0]

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus `novelty_score`, under the name that a Pipeline passes on.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher is more usual, as in scikit-learn's outlier detectors.
        """
        return -self.novelty_score(X)

    def p_value(self, X: Any) -> np.ndarray:
        """About the share of known samples that are at least as novel as each of these.

        Returns
        -------
        ndarray of shape (n_samples,)
            Conformal p-values, above 0 and at most 1.
        """
        novelty = self.novelty_score(X)
        return self.model_.calibration.p_values(novelty)

    def embed(self, X: Any) -> Any:
        """Vectors in which Euclidean distance is meaningful: for neighbours, clusters and maps.

        Returns
        -------
        ndarray of shape (n_samples, n_dimensions)
            An unreadable file's row is NaN. A method that works on sparse rows as they are returns a sparse array.
        """
        samples = self._given(X)
        model = self.model_
        x = model.featurizer.transform(samples.batch.samples) if len(samples.rows) else model.references.x[:1]
        embedded = model.recognizer.embed(x)
        if len(samples.rows) == samples.count > 0:
            return embedded
        with_gaps = np.full((samples.count, embedded.shape[1]), np.nan, np.float32)
        with_gaps[samples.rows] = sparse.csr_array(embedded).toarray()[: len(samples.rows)]
        return with_gaps

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, where "unknown" is the right answer for any label not seen in training.

        Parameters
        ----------
        X : samples
        y, sample_weight : array-like of shape (n_samples,)
        """
        _, nearest, rejected = self._judge(X)
        positions = {label: position for position, label in enumerate(self.classes_.tolist())}
        truth = [positions.get(label, -1) for label in checked_labels(y).tolist()]
        return float(accuracy_score(truth, np.where(rejected, -1, nearest), sample_weight=sample_weight))

    def save(self, path: str | os.PathLike[str], *, replace: bool = False) -> None:
        """Write one data-only file, which `kinsift.load` and the commands open.

        Parameters
        ----------
        path : str or path
        replace : bool, default=False
            Whether to drop what others have enrolled or corrected in that file. By default that is refused.
        """
        check_is_fitted(self)
        self._files_met = self._files_met.after_saving(self.model_, Path(path), replace)

    @property
    def threshold_(self) -> float:
        """An assigned one decides, and is saved, until the classes are fitted or edited again."""
        check_is_fitted(self)
        return self.model_.calibration.threshold

    @threshold_.setter
    def threshold_(self, threshold: float) -> None:
        check_is_fitted(self)
        if not isinstance(threshold, Real) or np.isnan(threshold):
            raise SettingError(f"threshold_ must be a number, not {threshold!r}")
        self.model_ = self.model_.with_threshold(float(threshold))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters and, if `deep`, each of `options` as `options__name`."""
        options = self.options if deep and isinstance(self.options, dict) else {}
        return super().get_params(deep) | {_OPTION + name: value for name, value in options.items()}

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and single options as `options__name`."""
        options = {name.removeprefix(_OPTION): params.pop(name) for name in list(params) if name.startswith(_OPTION)}
        super().set_params(**params)
        if options:
            self.options = (self.options or {}) | options
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _recipe(self) -> Recipe:
        checked = ("options", "false_unknown_rate", "max_unknown_named")
        check_values(type(self), {name: getattr(self, name) for name in checked})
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
            None if self.max_unknown_named is None else float(self.max_unknown_named),
        )

    def _reading(self) -> ReadOptions:
        jobs = self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
        passwords = (self.passwords,) if isinstance(self.passwords, str) else tuple(self.passwords)
        return ReadOptions(
            jobs,
            self.cache,
            passwords=passwords,
            base_address=self.base_address,
            limits=Limits.of(self.limits),
            scheduler=self.scheduler,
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
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if (columns := model.featurizer.input_columns) is not None:
            self.n_features_in_ = len(columns)
            if model.featurizer.matches_columns_by_name:
                self.feature_names_in_ = np.array(columns, object)

    def _given(self, X: Any, *, to_learn: bool = False) -> Given:
        check_is_fitted(self)
        pick = None if to_learn else partial(best_named, self.model_)
        samples, featurizer = given(X, self.model_.kind, self._reading(), pick=pick), self.model_.featurizer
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
            judged = self.model_.judge(samples.batch.samples, samples.batch.origins)
            novelty[rows], nearest[rows], rejected[rows] = judged.novelty, judged.nearest, judged.rejected
        return novelty, nearest if len(self.classes_) else np.full(count, -1), rejected

    def _labels(self, positions: np.ndarray) -> np.ndarray:
        """Position -1 is the unknown label."""
        alike = isinstance(self.unknown_label_, str) == (self.classes_.dtype.kind == "U")
        return np.array([*self.classes_.tolist(), self.unknown_label_], None if alike else object)[positions]


def load(path: str | os.PathLike[str], *, encoder: Any = None) -> OpenSetClassifier:
    """Open a model file.

    Parameters
    ----------
    path : str or path
    encoder : torch.nn.Module, optional
        For a model that was trained with a module of your own: a like one, to load the weights into.
    """
    files_met = FilesMet.on_loading(Path(path))
    classifier = _classifier_of(Model.load(Path(path), encoder), encoder)
    classifier._files_met = files_met
    return classifier


def new(views: Any = None) -> OpenSetClassifier:
    """An empty model of programs, for a start without labels: `discover` clusters, and `enroll_cluster` them.

    Parameters
    ----------
    views : sequence of {"code", "imports", "strings"}, optional
    """
    return _classifier_of(empty_model(OpenSetClassifier(views=views)._recipe().views))


def _classifier_of(model: Model, encoder: Any = None) -> OpenSetClassifier:
    recipe = model.recipe
    classifier = OpenSetClassifier(
        recipe.method,
        encoder=recipe.encoder if encoder is None else encoder,
        loss=recipe.loss,
        detector=recipe.detector,
        options=dict(recipe.options) or None,
        views=recipe.views,
        false_unknown_rate=recipe.false_unknown_rate,
        max_unknown_named=recipe.max_unknown_named,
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
