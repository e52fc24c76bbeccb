"""A trained model: features, an open-set method, a threshold and the samples behind them."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kinsift.features.featurizer import Featurizer
from kinsift.inputs.options import ReadOptions
from kinsift.model.file import container as model_file
from kinsift.model.file.container import ModelError
from kinsift.model.recipe import Recipe
from kinsift.model.references import References
from kinsift.openset.calibration import Calibration, calibrate
from kinsift.openset.recognizer import HeldOut, Progress, Recognizer, Run, TrainingSet, Vectors, silent
from kinsift.programs.program import EXTRACTOR_VERSION
from kinsift.samples import Kind, Origin


class ExtractorMismatchWarning(UserWarning):
    """The model's programs were read by another version of the extractor than the one installed."""


@dataclass(frozen=True)
class Judgement:
    """One entry per sample. `nearest` and `runner_up` index the model's families; no runner-up is -1."""

    x: Vectors
    novelty: np.ndarray
    nearest: np.ndarray
    runner_up: np.ndarray
    rejected: np.ndarray
    opaque: np.ndarray


@dataclass(frozen=True)
class ExtraData:
    """Samples of no known family, for the methods that use them. For programs, `background` is goodware."""

    background: Any = None
    background_labels: np.ndarray | None = None
    unlabelled: Any = None

    def warn_if_unused(self, recipe: Recipe, kind: Kind) -> None:
        needs, plain = recipe.registered.needs or "", recipe.method == "default"
        goodware = recipe.is_default and kind == "program"
        pretraining = plain and kind == "sequence" and recipe.is_combination
        for name, given, used in (
            ("background", self.background, "background" in needs or goodware),
            ("unlabelled", self.unlabelled, needs == "unlabelled" or pretraining),
        ):
            if given is not None and not used:
                message = f"{recipe.name} makes no use of {name} samples here: `kinsift methods` shows which methods do"
                warnings.warn(message, stacklevel=3)


@dataclass(frozen=True)
class Model:
    """Never changed once made: enrolling gives a new one."""

    kind: Kind
    recipe: Recipe
    featurizer: Featurizer
    recognizer: Recognizer
    references: References
    extra: ExtraData
    calibration: Calibration
    extractor_version: int | None = None
    unknown_label: str | int | float | None = None
    renumbering: np.ndarray | None = None  # from the recognizer's classes to `families`, once one has been renamed

    @classmethod
    def train(
        cls,
        kind: Kind,
        samples: Any,
        labels: Any,
        recipe: Recipe,
        *,
        origins: Sequence[Origin] | None = None,
        extra: ExtraData | None = None,
        device: str = "auto",
        progress: Progress = silent,
    ) -> Model:
        """Learn the families of `samples`. Opaque programs are left out: their code is a packer's.

        So are rows of the largest families, past the number that the method can use.
        """
        extra = extra or ExtraData()
        featurizer, recognizer = recipe.build(kind)
        _check_needs(recipe, extra)
        featurizer.fit(samples)
        references = _references(kind, featurizer, samples, labels, origins)
        references = references.ordered(most=recognizer.rows_worth_keeping)
        extra = ExtraData(
            None if extra.background is None else featurizer.transform(extra.background),
            None if extra.background_labels is None else np.unique(extra.background_labels, return_inverse=True)[1],
            None if extra.unlabelled is None else featurizer.transform(extra.unlabelled),
        )
        held_out = recognizer.fit(_training_set(references, extra), Run(recipe.seed, device, progress))
        calibration = calibrate(held_out, recipe.false_unknown_rate)
        version = EXTRACTOR_VERSION if kind == "program" else None
        model = cls(kind, recipe, featurizer, recognizer, references, extra, calibration, version)
        if recipe.rule == "published" and recognizer.recognize(references.x[:1]).published_rejects is None:
            raise ValueError(f"{recipe.method} has no published rule")
        return model

    @classmethod
    def load(cls, path: Path | str, encoder: Any = None, *, in_place: bool = False) -> Model:
        """Open a model file. A model trained with the user's own module needs a like `encoder` to load weights into.

        `in_place` suits a command that only asks the model: see `model_file.read`.
        """
        model = model_file.read(Path(path), in_place=in_place)
        if not isinstance(model, cls):
            raise ModelError(f"{path} is not a kinsift model")
        if encoder is not None:
            if not hasattr(model.recognizer, "custom_encoder"):
                raise ModelError(f"{path} was not trained with an encoder of your own")
            model.recognizer.custom_encoder = encoder
        if model.extractor_mismatch:
            warnings.warn(model.extractor_mismatch, ExtractorMismatchWarning, stacklevel=2)
        return model

    def save(self, path: Path | str) -> None:
        model_file.write(replace(self, recipe=self.recipe.as_data()), Path(path))

    @cached_property
    def families(self) -> np.ndarray:
        return np.unique(self.references.labels)

    @property
    def extractor_mismatch(self) -> str | None:
        if self.extractor_version in (None, EXTRACTOR_VERSION):
            return None
        return (
            f"the model was made by extractor version {self.extractor_version} and this is version "
            f"{EXTRACTOR_VERSION}, so answers may differ: train it again"
        )

    @property
    def uses_published_rule(self) -> bool:
        return self.recipe.rule == "published" if self.recipe.rule else self.recognizer.prefers_published_rule

    def fitted_reading(self, reading: ReadOptions) -> ReadOptions:
        """Have pictures read at the size and colour that the model was trained on."""
        if self.kind != "image":
            return reading
        channels, height, width = self.references.x.shape[1:]
        return replace(reading, image_shape=(height, width) if channels == 1 else (height, width, 3))

    def judge(self, samples: Any) -> Judgement:
        x = self.featurizer.transform(samples)
        return self.judge_vectors(x, _opaque(self.kind, samples, x.shape[0]))

    def judge_vectors(self, x: Vectors, opaque: np.ndarray | None = None) -> Judgement:
        found = self.recognizer.recognize(x)
        novelty = np.asarray(found.novelty, np.float64)
        rejected = ~(novelty <= self.calibration.threshold)
        if self.uses_published_rule and found.published_rejects is not None:
            rejected = found.published_rejects
        opaque = np.zeros(len(novelty), bool) if opaque is None else opaque
        runner_up = np.full(len(novelty), -1) if found.runner_up is None else found.runner_up
        nearest = found.nearest
        if self.renumbering is not None:
            nearest, runner_up = self.renumbering[nearest], np.append(self.renumbering, -1)[runner_up]
        novelty = np.where(opaque, np.maximum(novelty, self.calibration.threshold + 1), novelty)
        return Judgement(x, novelty, nearest, runner_up, rejected | opaque, opaque)

    def references_for(self, samples: Any, labels: Any, origins: Sequence[Origin] | None = None) -> References:
        """New samples in the form in which the model keeps its own."""
        if self.extractor_mismatch:
            raise ModelError(self.extractor_mismatch)
        return _references(self.kind, self.featurizer, samples, labels, origins)

    def with_references(self, references: References, progress: Progress = silent) -> Model:
        """This model, refitted and recalibrated on another set of samples."""
        if not len(references):
            raise ModelError("a model needs at least one family")
        references, recognizer = references.ordered(), copy.deepcopy(self.recognizer)
        held_out = recognizer.refit(_training_set(references, self.extra), Run(self.recipe.seed, progress=progress))
        return self._recalibrated(recognizer, references, held_out)

    def narrowed(self, rows: np.ndarray) -> Model:
        """For a trial: this model with only these of its samples. It keeps its threshold where the method allows."""
        references, recognizer = self.references[rows], copy.deepcopy(self.recognizer)
        classes = np.searchsorted(self.families, np.unique(references.labels))
        if self.renumbering is not None:
            classes = np.argsort(self.renumbering)[classes]
        held_out = recognizer.narrow(_training_set(references, self.extra), classes, Run(self.recipe.seed))
        return self._recalibrated(recognizer, references, held_out)

    def retrained(self, references: References, device: str = "auto", progress: Progress = silent) -> Model:
        """The same recipe and features, trained afresh on another set of samples."""
        recognizer = self.recipe.build(self.kind)[1]
        held_out = recognizer.fit(_training_set(references, self.extra), Run(self.recipe.seed, device, progress))
        return self._recalibrated(recognizer, references, held_out)

    def _recalibrated(self, recognizer: Recognizer, references: References, held_out: HeldOut | None) -> Model:
        calibration = calibrate(held_out, self.recipe.false_unknown_rate) if held_out else self.calibration
        return replace(self, recognizer=recognizer, references=references, calibration=calibration, renumbering=None)


def _check_needs(recipe: Recipe, extra: ExtraData) -> None:
    needs = recipe.registered.needs
    if needs == "unlabelled" and extra.unlabelled is None:
        raise ValueError(f"{recipe.method} needs unlabelled samples: give unlabelled= or --unlabelled")
    if needs in ("background", "labelled-background") and extra.background is None:
        raise ValueError(f"{recipe.method} needs {needs} samples: give background= or --background")
    if needs == "labelled-background" and extra.background_labels is None:
        raise ValueError(f"{recipe.method} needs labels for its background samples: give background_labels=")


def _opaque(kind: Kind, samples: Any, count: int) -> np.ndarray:
    return np.array([bool(program.opaque) for program in samples]) if kind == "program" else np.zeros(count, bool)


def _references(
    kind: Kind, featurizer: Featurizer, samples: Any, labels: Any, origins: Sequence[Origin] | None
) -> References:
    labels = np.asarray(labels)
    labels = np.array(labels.tolist()) if labels.dtype == object else labels
    samples = list(map(featurizer.condense, samples)) if kind == "program" else samples
    references = References.of(featurizer.transform(samples), labels, origins, featurizer.landmarks(samples))
    opaque = _opaque(kind, samples, len(references))
    if opaque.all():
        raise ValueError("every sample is opaque (packed, or nearly without code): unpack them first")
    return references[np.flatnonzero(~opaque)] if opaque.any() else references


def _training_set(references: References, extra: ExtraData) -> TrainingSet:
    y = np.unique(references.labels, return_inverse=True)[1]
    groups = references.duplicate_groups()
    return TrainingSet(references.x, y, groups, extra.background, extra.background_labels, extra.unlabelled)
