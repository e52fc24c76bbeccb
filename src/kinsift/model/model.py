"""A trained model: features, an open-set method, a threshold and the samples behind them."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from kinsift._util.arrays import find
from kinsift._util.fields import saved_as
from kinsift._util.progress import Progress, silent
from kinsift.errors import ExtractorMismatchWarning, InputError, ModelError, OutdatedModelWarning, UnusedDataWarning
from kinsift.features.far_rows import FarRows
from kinsift.features.featurizer import Featurizer
from kinsift.inputs.options import ReadOptions
from kinsift.kinds import kind_named
from kinsift.kinds.kind import InputKind
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.model.edits import Edits
from kinsift.model.file import container as model_file
from kinsift.model.recall import Recall
from kinsift.model.recipe import Recipe
from kinsift.model.references import References
from kinsift.openset.calibration import Calibration
from kinsift.openset.capabilities import Amends, HasNetwork
from kinsift.openset.numerics.digests import row_digests
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors
from kinsift.samples import Kind, Origin


@dataclass(frozen=True)
class Judgement:
    """One entry per sample. `nearest` and `runner_up` index the model's families; no runner-up is -1."""

    x: Vectors
    novelty: np.ndarray
    nearest: np.ndarray
    runner_up: np.ndarray
    rejected: np.ndarray
    opaque: np.ndarray
    confidence: np.ndarray  # the chance that `nearest` is right if the sample is of a known family; NaN if unmeasured
    sharers: np.ndarray  # the families that hold a part of a program, or -1; other kinds have no columns
    shares: np.ndarray  # how large each part is

    def take(self, rows: np.ndarray) -> Judgement:
        return Judgement(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class ExtraData:
    """Samples of no known family, for the methods that use them. For programs, `background` is goodware."""

    background: Any = None
    background_labels: np.ndarray | None = None
    unlabelled: Any = None

    def as_vectors(self, featurizer: Featurizer) -> ExtraData:
        return ExtraData(
            None if self.background is None else featurizer.transform(self.background),
            None if self.background_labels is None else np.unique(self.background_labels, return_inverse=True)[1],
            None if self.unlabelled is None else featurizer.transform(self.unlabelled),
        )

    def warn_if_unused(self, recipe: Recipe, kind: Kind) -> None:
        needs = recipe.registered.needs or ""
        goodware = recipe.is_default and kind_named(kind).takes_goodware
        pretraining = recipe.method == "default" and recipe.is_combination and kind_named(kind).pretrains
        for name, given, used in (
            ("background", self.background, "background" in needs or goodware),
            ("unlabelled", self.unlabelled, needs == "unlabelled" or pretraining),
        ):
            if given is not None and not used:
                message = f"{recipe.name} makes no use of {name} samples here: `kinsift methods` shows which methods do"
                warnings.warn(message, UnusedDataWarning, stacklevel=3)


@dataclass(frozen=True)
class Model:
    """Never changed once made: enrolling gives a new one."""

    kind: Kind
    recipe: Recipe
    featurizer: Featurizer = saved_as("features")
    recognizer: Recognizer = saved_as("method")
    references: References = saved_as("references")
    extra: ExtraData = saved_as("extra")
    calibration: Calibration = saved_as("calibration")
    extractor_version: int | None = saved_as("extractor", default=None)
    unknown_label: str | int | float | None = None
    renumbering: np.ndarray | None = None  # from the recognizer's classes to `families`, once one has been renamed
    recall_score: float | None = None  # the most that one of its own samples scores; None leaves them to the method
    edits: Edits = field(default_factory=Edits)

    @classmethod
    def load(cls, path: Path | str, encoder: Any = None, *, in_place: bool = False) -> Model:
        """Open a model file. A model trained with the user's own module needs a like `encoder` to load weights into.

        `in_place` suits a command that ends soon: see `model_file.read`.
        """
        model = model_file.read(Path(path), in_place=in_place)
        if not isinstance(model, cls):
            raise ModelError(f"{path} is not a kinsift model")
        if encoder is not None:
            if not isinstance(model.recognizer, HasNetwork):
                raise ModelError(f"{path} was not trained with an encoder of your own")
            model.recognizer.use_encoder(encoder)
        if model.extractor_mismatch:
            warnings.warn(model.extractor_mismatch, ExtractorMismatchWarning, stacklevel=2)
        return model._updated(path) if model.featurizer.is_outdated else model

    def _updated(self, path: Path | str) -> Model:
        """An earlier release's model, with what this one knows of common code taken out of its samples."""
        message = (
            f"{path} is older than this kinsift's knowledge of common code, and is brought up to date whenever it is "
            "opened: `kinsift upgrade` saves the result"
        )
        warnings.warn(message, OutdatedModelWarning, stacklevel=3)
        featurizer, references, extra = self.featurizer.updated(), self.references, self.extra
        x = featurizer.sifted(references.x)
        if extra.background is not None:
            extra = replace(extra, background=featurizer.sifted(extra.background))
        updated = replace(self, featurizer=featurizer, extra=extra)
        return updated.with_references(replace(references, x=x, digests=row_digests(x)))

    def save(self, path: Path | str, *, whole: bool = False) -> None:
        model_file.write(replace(self, recipe=self.recipe.as_data()), Path(path), whole=whole)

    @property
    def input_kind(self) -> InputKind:
        return kind_named(self.kind)

    @property
    def families(self) -> np.ndarray:
        return self.references.families

    @property
    def extractor_mismatch(self) -> str | None:
        """Later extractors keep the tokens of earlier ones, so only a newer model than this kinsift is a mismatch."""
        if (self.extractor_version or 0) <= (self.input_kind.extractor_version or 0):
            return None
        return (
            f"the model was made by extractor version {self.extractor_version} and this is version "
            f"{self.input_kind.extractor_version}, so answers may differ: upgrade kinsift"
        )

    @property
    def uses_published_rule(self) -> bool:
        return self.recipe.rule == "published" if self.recipe.rule else self.recognizer.prefers_published_rule

    def fitted_reading(self, reading: ReadOptions) -> ReadOptions:
        return self.input_kind.reading(reading, self.featurizer)

    def judge(self, samples: Any, origins: Sequence[Origin] = ()) -> Judgement:
        """With `origins`, a training file is recognised by its hash, even where its features have changed since."""
        x = self.featurizer.transform(samples)
        opaque = np.zeros(x.shape[0], bool)
        opaque[list(self.input_kind.opaque_reasons(samples))] = True
        judgement = self.judge_vectors(x, opaque)
        for row, origin in enumerate(origins if isinstance(self.recognizer, MatchesTokens) else ()):
            if (family := self._families_by_hash.get(origin.sha256)) is not None and not opaque[row]:
                judgement.novelty[row], judgement.nearest[row], judgement.runner_up[row] = 0, family, -1
                judgement.rejected[row], judgement.opaque[row], judgement.confidence[row] = False, False, 1
        return judgement

    @cached_property
    def _families_by_hash(self) -> dict[str | None, int]:
        """Without the files that stand under two labels."""
        hashes, classes = self.references.sha256, self.references.classes.tolist()
        families: dict[str | None, int] = dict(zip(hashes, classes, strict=True))
        if len(families) < len(hashes):
            for sha256 in {each for each, family in zip(hashes, classes, strict=True) if families[each] != family}:
                del families[sha256]
        families.pop("", None)
        return families

    def judge_vectors(self, x: Vectors, opaque: np.ndarray | None = None) -> Judgement:
        found = self.recognizer.recognize(x)
        novelty = np.array(found.novelty, np.float64)
        confidence = self.calibration.confidence(found)
        nearest = self._as_families(found.nearest)
        runner_up = self._as_families(self._runners_up(found, confidence))
        if self._far_rows is not None:
            floor = self.calibration.threshold if self.recall_score is None else self.recall_score
            novelty = self._far_rows.raised(x, novelty, floor)
        if self.recall_score is not None:
            recalled = self._recall.among(x, eligible=self._says_anything(x))
            is_sure = recalled.share >= self.calibration.least_confidence
            novelty[recalled.rows] = np.minimum(novelty[recalled.rows], self.recall_score)
            nearest[recalled.rows] = recalled.family
            runner_up[recalled.rows] = np.where(is_sure, -1, recalled.other_family)
            confidence[recalled.rows] = recalled.share

        rejected = ~(novelty <= self.calibration.threshold)
        if self.uses_published_rule and found.published_rejects is not None:
            rejected = found.published_rejects
        opaque = np.zeros(len(novelty), bool) if opaque is None else opaque
        if found.undecidable is not None:
            opaque = opaque | found.undecidable
        novelty = np.where(opaque, np.maximum(novelty, self.calibration.threshold + 1), novelty)
        confidence = np.where(rejected & self.shares_nothing(novelty), np.nan, confidence)
        no_columns = np.empty((len(novelty), 0), int)
        sharers = no_columns if found.sharers is None else self._as_families(found.sharers)
        shares = no_columns if found.shares is None else found.shares
        return Judgement(x, novelty, nearest, runner_up, rejected | opaque, opaque, confidence, sharers, shares)

    def shares_nothing(self, novelty: np.ndarray) -> np.ndarray:
        """For programs, a novelty of 1 is a similarity of 0 to every family. Any may then come out as the nearest."""
        return (novelty >= 1) & isinstance(self.recognizer, MatchesTokens)

    def _runners_up(self, found: Recognition, confidence: np.ndarray) -> np.ndarray:
        """The second class where the method finds that it fits about as well, or the first is doubtful. Else -1."""
        runner_up = np.full(len(confidence), -1) if found.runner_up is None else found.runner_up
        if found.second is None:
            return runner_up
        return np.where(confidence < self.calibration.least_confidence, found.second, runner_up)

    def _as_families(self, classes: np.ndarray) -> np.ndarray:
        """The recognizer's classes as places in `families`. -1 stays as it is."""
        return classes.copy() if self.renumbering is None else np.append(self.renumbering, -1)[classes]

    def _says_anything(self, x: Vectors) -> np.ndarray:
        """Programs that gave no features at all have equal vectors, yet nothing in common."""
        if self.input_kind.has_files and not isinstance(x, np.ndarray):
            return np.diff(x.indptr) > 0
        return np.ones(x.shape[0], bool)

    @cached_property
    def _far_rows(self) -> FarRows | None:
        if not self.recipe.is_default:
            return None
        return self.featurizer.far_rows(self.references.x, self.references.digests, self.recipe.false_unknown_rate)

    @cached_property
    def _recall(self) -> Recall:
        return Recall(self.references.digests, self.references.classes)

    @property
    def family_rejected(self) -> np.ndarray:
        """For each family, the share of its samples that is expected to be rejected. NaN where that is unmeasured."""
        rates = np.full(len(self.families), np.nan)
        if len(rates) and self.calibration.class_rejected is not None and not self.uses_published_rule:
            rates[self._as_families(np.arange(len(rates)))] = self.calibration.class_rejected
        return rates

    def references_for(self, samples: Any, labels: Any, origins: Sequence[Origin] | None = None) -> References:
        """New samples in the form in which the model keeps its own."""
        if self.extractor_mismatch:
            raise ModelError(self.extractor_mismatch)
        return references_of(self.input_kind, self.featurizer, samples, labels, origins)

    def with_references(self, references: References, progress: Progress = silent, *, afresh: bool = False) -> Model:
        """This model, refitted on another set of samples, and recalibrated unless the method finds the change small."""
        if not len(references) and not self._may_be_empty:
            raise ModelError("a model needs at least one family")
        references, recognizer = references.ordered(), copy.deepcopy(self.recognizer)
        data = training_set(references, self.extra) if len(references) else blank_training_set(references, self.extra)
        may_amend = self._may_keep_threshold and not afresh and len(references) and len(self.references)
        if isinstance(recognizer, Amends) and may_amend and recognizer.amend(data):
            rates = np.append(self.family_rejected, np.nan)[find(self.families, references.families)]
            calibration = replace(self.calibration, class_rejected=rates)
            return replace(
                self, recognizer=recognizer, references=references, calibration=calibration, renumbering=None
            )
        held_out = recognizer.refit(data, Run(self.recipe.seed, progress=progress))
        return self._recalibrated(recognizer, references, data, held_out)

    @property
    def _may_be_empty(self) -> bool:
        """If it started so: none of its samples has come from training."""
        has_lost_training_samples = bool(self.edits.names or self.edits.removed or self.edits.moved)
        return isinstance(self.recognizer, MatchesTokens) and self.edits.is_complete and not has_lost_training_samples

    @property
    def _may_keep_threshold(self) -> bool:
        """Not if it must keep a bound on wrong names, or is the user's, who is promised a fresh one."""
        return self.recipe.max_unknown_named is None and self.calibration.usual_named is not None

    def narrowed(self, rows: np.ndarray) -> Model:
        """For a trial: this model with only these of its samples. It keeps its threshold where the method allows."""
        references, recognizer = self.references[rows], copy.deepcopy(self.recognizer)
        classes = np.searchsorted(self.families, references.families)
        if self.renumbering is not None:
            classes = np.argsort(self.renumbering)[classes]
        data = training_set(references, self.extra)
        held_out = recognizer.narrow(data, classes, Run(self.recipe.seed))
        if held_out is None:
            calibration = replace(self.calibration, class_rejected=None)
            return replace(
                self, recognizer=recognizer, references=references, calibration=calibration, renumbering=None
            )
        unbounded = replace(self, recipe=replace(self.recipe, max_unknown_named=None))  # it may have too few families
        return unbounded._recalibrated(recognizer, references, data, held_out)

    def retrained(self, references: References, device: str = "auto", progress: Progress = silent) -> Model:
        """The same recipe and features, trained afresh on another set of samples."""
        recognizer, data = self.recipe.build(self.kind)[1], training_set(references, self.extra)
        held_out = recognizer.fit(data, Run(self.recipe.seed, device, progress))
        return self._recalibrated(recognizer, references, data, held_out)

    def with_threshold(self, threshold: float) -> Model:
        """This model, deciding by a threshold of the user's until it is refitted."""
        recipe = replace(self.recipe, rule="calibrated") if self.uses_published_rule else self.recipe
        return replace(self, recipe=recipe, calibration=self.calibration.with_threshold(threshold))

    def _recalibrated(
        self, recognizer: Recognizer, references: References, data: TrainingSet, held_out: HeldOut
    ) -> Model:
        calibration = self.recipe.calibrate(held_out, data)
        return replace(
            self,
            recognizer=recognizer,
            references=references,
            calibration=calibration,
            renumbering=None,
            recall_score=calibration.threshold if self.recipe.recalls_samples and len(references) else None,
        )


def references_of(
    kind: InputKind,
    featurizer: Featurizer,
    samples: Any,
    labels: Any,
    origins: Sequence[Origin] | None,
    weights: np.ndarray | None = None,
) -> References:
    """The samples in the form in which a model keeps them, without the opaque ones."""
    labels = np.asarray(labels)
    labels = np.array(labels.tolist()) if labels.dtype == object else labels
    samples = kind.condensed(featurizer, samples)
    references = References.of(featurizer.transform(samples), labels, origins, featurizer.landmarks(samples))
    if weights is not None:
        references = replace(references, weights=weights)
    opaque = list(kind.opaque_reasons(samples))
    if len(opaque) == len(references):
        raise InputError("every sample is opaque (packed, or nearly without code): unpack them first")
    return references[np.delete(np.arange(len(references)), opaque)] if opaque else references


def training_set(references: References, extra: ExtraData) -> TrainingSet:
    groups = references.duplicate_groups()
    return TrainingSet(
        references.x,
        references.classes,
        groups,
        extra.background,
        extra.background_labels,
        extra.unlabelled,
        dates=None if np.isnan(references.dates).all() else references.dates,
        weights=references.weights,
    )


def blank_training_set(no_references: References, extra: ExtraData) -> TrainingSet:
    """A method needs one class. Without a family, that is one program with no tokens, which nothing is like."""
    x = sparse.csr_array(no_references.x)
    blank = sparse.csr_array((x.data, x.indices, np.zeros(2, x.indptr.dtype)), shape=(1, x.shape[1]))
    return training_set(References.of(blank, np.zeros(1, int), None), extra)
