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
from kinsift.openset.calibration import calibrate
from kinsift.openset.recognizer import Run
from kinsift.samples import Batch, Kind

if TYPE_CHECKING:
    from kinsift.inputs.read import Condense

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingFiles:
    batch: Batch  # of labelled samples, thinned as `train` would thin them
    notes: list[str]  # on all that was left out

    @property
    def labels(self) -> np.ndarray:
        return np.array([origin.family for origin in self.batch.origins])


def train(
    batch: Batch,
    labels: Any,
    recipe: Recipe,
    *,
    extra: ExtraData | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Learn the families of a batch's samples.

    Opaque programs are left out, since their code is a packer's. So are samples of the largest families, past the
    number that the method can use.
    """
    kind, extra, labels = kind_named(batch.kind), extra or ExtraData(), np.asarray(labels)
    featurizer, recognizer = recipe.build(batch.kind)
    _check_needs(recipe, extra)
    kept = rows_to_keep(batch, labels, [batch.samples], recognizer.rows_worth_keeping)
    if kept is not None:
        batch, labels = batch.take(kept.tolist()), labels[kept]
    _log.debug("training %s on %d %s", recipe.name, len(labels), kind.plural)
    featurizer.fit(batch.samples)
    references = references_of(kind, featurizer, batch.samples, labels, batch.origins).ordered()
    extra = extra.as_vectors(featurizer)
    held_out = recognizer.fit(training_set(references, extra), Run(recipe.seed, device, progress))
    if recipe.rule == "published" and recognizer.recognize(references.x[:1]).published_rejects is None:
        raise SettingError(f"{recipe.method} has no published rule")
    calibration = calibrate(held_out, recipe.false_unknown_rate)
    _log.debug("threshold %g, from %d held-out scores", calibration.threshold, len(calibration.known))
    return Model(kind.name, recipe, featurizer, recognizer, references, extra, calibration, kind.extractor_version)


def read_training_files(
    paths: Sequence[Path], reading: ReadOptions, recipe: Recipe, progress: Progress | None = None
) -> TrainingFiles:
    """Read labelled samples, holding in memory only those that `train` would keep."""
    from kinsift.inputs.read import spooled_training
    from kinsift.inputs.training import without_strays

    with spooled_training(paths, reading, progress=progress, condense=condenser(recipe)) as (numbered, spool, notes):
        most = recipe.build(numbered.kind)[1].rows_worth_keeping
        labels = np.array([origin.family for origin in numbered.origins])
        kept = rows_to_keep(numbered, labels, spool.parts(numbered.samples), most)
        if kept is not None:
            spare = len(labels) - len(kept)
            notes.append(
                f"{spare} samples of the largest families were left out; --option max_rows=N learns from more."
            )
            numbered = replace(numbered.take(kept.tolist()), failures=numbered.failures)
        batch, strays = without_strays(spool.restored(numbered))
    return TrainingFiles(batch, notes + strays)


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
