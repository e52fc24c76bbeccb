"""Training and classifying from files without holding every sample, here or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kinsift.inputs.options import ReadOptions
from kinsift.model import verdicts
from kinsift.model.model import Model
from kinsift.model.recipe import Recipe
from kinsift.model.thinning import rows_to_keep
from kinsift.openset.recognizer import Progress
from kinsift.samples import Batch

if TYPE_CHECKING:
    from kinsift.inputs.training import Choose


def classify_paths(
    model: Model, paths: Sequence[Path], reading: ReadOptions, progress: Progress | None = None
) -> Iterator[verdicts.Verdict]:
    """With a scheduler, samples are judged where they are read, and only verdicts come back."""
    from kinsift.inputs.read import map_batches

    judge = partial(verdicts.classify, model)
    return map_batches(judge, paths, model.fitted_reading(reading), kind=model.kind, progress=progress)


def chooser(recipe: Recipe) -> Choose:
    """What picks the samples that this recipe can use."""

    def choose(batch: Batch, parts: Iterable[Any]) -> Any:
        most = recipe.build(batch.kind)[1].rows_worth_keeping
        return None if most is None or len(batch.origins) <= most else rows_to_keep(batch, parts, most)

    return choose


def condenser(recipe: Recipe) -> Callable[[Any], Any] | None:
    """What shrinks each program for this recipe's training."""
    try:
        return recipe.build("program")[0].condense
    except ValueError:  # the input may be of another kind; if not, training will say why
        return None
