"""Training: the one use case behind `kinsift train` and `OpenSetClassifier.fit`."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kinsift._util.progress import Progress, silent
from kinsift.errors import SettingError
from kinsift.inputs.options import ReadOptions
from kinsift.kinds import kind_named
from kinsift.model.model import ExtraData, Model, references_of, training_set
from kinsift.model.recipe import Recipe
from kinsift.model.thinning import rows_to_keep
from kinsift.openset.recognizer import Run
from kinsift.samples import Batch, Kind

if TYPE_CHECKING:
    from kinsift.inputs.batches import Condense

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingFiles:
    batch: Batch  # of labelled samples, thinned as `train` would thin them
    notes: list[str]  # on all that was left out
    weights: np.ndarray | None = None  # how many samples each stands for, if they were thinned

    @property
    def labels(self) -> np.ndarray:
        return np.array([origin.family for origin in self.batch.origins])


def train(
    batch: Batch,
    labels: Any,
    recipe: Recipe,
    *,
    weights: np.ndarray | None = None,
    extra: ExtraData | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Learn the families of a batch's samples.

    Opaque programs are left out, since their code is a packer's. So are samples of the largest families, past the
    number that the method can use. `weights` come with a batch that has been thinned already.
    """
    kind, extra, labels = kind_named(batch.kind), extra or ExtraData(), np.asarray(labels)
    featurizer, recognizer = recipe.build(batch.kind)
    _check_needs(recipe, extra)
    recipe.warn_if_rate_is_unused(recognizer)
    kept = rows_to_keep(batch, labels, featurizer, recognizer.rows_worth_keeping)
    if kept is not None:
        batch, labels, weights = batch.take(kept.rows.tolist()), labels[kept.rows], kept.weights
    _log.debug("training %s on %d %s", recipe.name, len(labels), kind.plural)
    featurizer.fit(batch.samples)
    references = references_of(kind, featurizer, batch.samples, labels, batch.origins, weights).ordered()
    extra = extra.as_vectors(featurizer)
    data = training_set(references, extra)
    held_out = recognizer.fit(data, Run(recipe.seed, device, progress))
    if recipe.rule == "published" and recognizer.recognize(references.x[:1]).published_rejects is None:
        raise SettingError(f"{recipe.method} has no published rule")
    calibration = recipe.calibrate(held_out, data)
    _log.debug("threshold %g, from %d held-out scores", calibration.threshold, len(calibration.known))
    model = Model(kind.name, recipe, featurizer, recognizer, references, extra, calibration, kind.extractor_version)
    return replace(model, recall_score=calibration.threshold) if recipe.recalls_samples else model


def read_training_files(
    paths: Sequence[Path], reading: ReadOptions, recipe: Recipe, progress: Progress | None = None
) -> TrainingFiles:
    """Read labelled samples, holding in memory only those that `train` would keep."""
    from kinsift.inputs.batches import spooled_training
    from kinsift.inputs.training import without_strays
    from kinsift.kinship.weighing import weight_of

    spooled = spooled_training(paths, reading, progress=progress, condense=condenser(recipe), weigh=weight_of)
    with spooled as (numbered, spool, notes):
        featurizer, recognizer = recipe.build(numbered.kind)
        labels = np.array([origin.family for origin in numbered.origins])
        kept = rows_to_keep(
            numbered,
            labels,
            featurizer,
            recognizer.rows_worth_keeping,
            lambda rows: spool.parts(numbered.samples[rows]),
        )
        if kept is None:
            batch, strays = without_strays(spool.restored(numbered))
            return TrainingFiles(batch, notes + strays)
        thinned = replace(numbered.take(kept.rows.tolist()), failures=numbered.failures)
        batch, strays = without_strays(spool.restored(thinned))
    notes.append(
        f"{len(labels) - len(kept.rows)} samples of the largest families were left out, and others like them kept; "
        "--option max_rows=N keeps more."
    )
    stands_for = dict(zip(thinned.origins, kept.weights, strict=True))
    return TrainingFiles(batch, notes + strays, np.array([stands_for[origin] for origin in batch.origins]))


def condenser(recipe: Recipe, kind: Kind = "program") -> Condense | None:
    """What shrinks each sample of that kind for this recipe's training, as it is read."""
    try:
        return recipe.build(kind)[0].condense if kind_named(kind).has_files else None
    except SettingError:  # the input may be of another kind; if not, training will say why
        return None


def _check_needs(recipe: Recipe, extra: ExtraData) -> None:
    needs = recipe.registered.needs
    if needs == "unlabelled" and extra.unlabelled is None:
        raise SettingError(f"{recipe.method} needs unlabelled samples: give unlabelled= or --unlabelled")
    if needs in ("background", "labelled-background") and extra.background is None:
        raise SettingError(f"{recipe.method} needs {needs} samples: give background= or --background")
    if needs == "labelled-background" and extra.background_labels is None:
        raise SettingError(f"{recipe.method} needs labels for its background samples: give background_labels=")
