"""Classifying files in a stream, here or on a cluster."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from kinsift._util.progress import Progress
from kinsift.inputs.batches import gather, read_pieces, run_on_cluster
from kinsift.inputs.file_reader import Piece
from kinsift.inputs.options import ReadOptions
from kinsift.model.model import Model
from kinsift.model.verdicts import Verdict, classify, with_contents


def classify_pieces(model: Model, pieces: Iterable[Piece]) -> Iterator[Verdict]:
    """The loop that this process runs, and each Dask worker on its share of the files."""
    return classify(model, gather(pieces, model.kind))


def classify_paths(
    model: Model, paths: Sequence[Path], reading: ReadOptions, progress: Progress | None = None
) -> Iterator[Verdict]:
    """With a scheduler, samples are judged where they are read, and only verdicts come back."""
    reading = model.fitted_reading(reading)
    if reading.scheduler:
        # The members of a large wrapper are spread over the workers, so only here is it known what it contains.
        return with_contents(run_on_cluster(partial(classify_pieces, model), paths, reading, model.kind, progress))
    return classify_pieces(model, read_pieces(paths, reading, model.kind, progress))
