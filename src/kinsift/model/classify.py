"""Classifying files in a stream, here or on a cluster."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from kinsift._util.progress import Progress
from kinsift.inputs.batches import gather, join_batches, read_pieces, run_on_cluster
from kinsift.inputs.file_reader import Piece
from kinsift.inputs.options import ReadOptions
from kinsift.model.model import Model
from kinsift.model.verdicts import Verdict, classify, with_contents
from kinsift.samples import Batch


def classify_pieces(model: Model, pieces: Iterable[Piece]) -> Iterator[Verdict]:
    """The loop that this process runs, and each Dask worker on its share of the files."""
    return classify(model, gather(pieces, model.kind))


def classify_paths(
    model: Model, paths: Sequence[Path], reading: ReadOptions, progress: Progress | None = None
) -> Iterator[Verdict]:
    """With a scheduler, samples are judged where they are read, and only verdicts come back."""
    reading, condense = model.fitted_reading(reading), model.featurizer.condense
    if reading.scheduler:
        # The members of a large wrapper are spread over the workers, so only here is it known what it contains.
        task = partial(classify_pieces, model)
        return with_contents(run_on_cluster(task, paths, reading, model.kind, progress, condense))
    return classify_pieces(model, read_pieces(paths, reading, model.kind, progress, condense))


def best_named(model: Model, programs: list[Batch]) -> int:
    """Which of one file's programs answers for it: the first, unless only others fit a family. Then the closest."""
    joined = join_batches(programs)
    judged = model.judge(joined.samples, joined.origins)
    if not judged.rejected[0] or judged.rejected.all():
        return 0
    return int(np.where(judged.rejected, np.inf, judged.novelty).argmin())
