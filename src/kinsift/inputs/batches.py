"""Reading what the user names: in a stream for classifying, or all at once for training."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from kinsift._util.progress import Progress
from kinsift.errors import InputError
from kinsift.inputs.companions import Weigh, cautions, collections_by, without_companions
from kinsift.inputs.extracted import Condenser
from kinsift.inputs.file_reader import Piece, Reader, Task
from kinsift.inputs.labels.joining import labelled, open_labels
from kinsift.inputs.merging import join_batches, layout_of
from kinsift.inputs.options import Limits, ReadOptions
from kinsift.inputs.payloads import Pick, main_program, payloads
from kinsift.inputs.split_archives import with_parts
from kinsift.inputs.spool import Spool, empty_spool
from kinsift.inputs.training import main_batch, training_set, without_strays
from kinsift.inputs.walk import File, printable_name, walk
from kinsift.samples import Batch, Failure, Kind, Origin

__all__ = [
    "Limits",
    "ReadOptions",
    "gather",
    "join_batches",
    "read_all",
    "read_batches",
    "read_pieces",
    "read_programs",
    "read_training",
    "run_on_cluster",
    "spooled_training",
]

Condense = Callable[[Any], Any]  # from a program to what is kept of it; a `Condenser` runs in the workers

_BATCH_SAMPLES = 256
_BATCH_BYTES = 64 << 20
_FILES_COUNTED = 200_000  # beyond these, progress has no total, and the walk goes on as files are read


def read_batches(
    paths: Sequence[Path],
    options: ReadOptions,
    *,
    kind: Kind | None = None,
    progress: Progress | None = None,
    condense: Condense | None = None,
) -> Iterator[Batch]:
    """Stream bounded batches in the order of the input. Every file or row is exactly one origin or one failure.

    With `kind`, anything else is a failure. Without, each batch is of one kind but the next may be of another.
    """
    labels, options = open_labels(options, _unpacked(paths, options))
    for batch in gather(read_pieces(paths, options, kind, progress, condense), kind or "program"):
        yield labelled(batch, labels)


def read_pieces(
    paths: Sequence[Path],
    options: ReadOptions,
    kind: Kind | None,
    progress: Progress | None = None,
    condense: Condense | None = None,
) -> Iterator[Piece]:
    """Each file's sample or blocks of rows, in order and without labels."""
    return _pieces(_files(paths, options), options, kind, progress, condense)


def run_on_cluster(
    task: Task,
    paths: Sequence[Path],
    options: ReadOptions,
    kind: Kind,
    progress: Progress | None = None,
    condense: Condense | None = None,
) -> Iterator[Any]:
    """Have Dask's workers read the files and run `task` on their pieces. Only its results come back, in order."""
    from kinsift.inputs.cluster import read_on_cluster

    files, count = _counted(_files(paths, options), progress)
    return read_on_cluster(files, options, kind, task, count, _for_workers(condense))


def read_all(
    paths: Sequence[Path],
    options: ReadOptions,
    *,
    kind: Kind | None = None,
    progress: Progress | None = None,
    condense: Condense | None = None,
    weigh: Weigh | None = None,
) -> Batch:
    """Everything in one batch, labelled or not. Files unlike most of the others are failures.

    With `weigh`, the samples are to be learned as a family, and the programs that only came with them are failures too.
    """
    labels, options = open_labels(options, _unpacked(paths, options))
    pieces = read_pieces(paths, options, kind, progress, condense)
    if weigh:
        pieces = without_companions(pieces, weigh, options.learns_droppers)
    return labelled(main_batch(payloads(pieces), kind), labels, whole=True)


def read_training(
    paths: Sequence[Path],
    options: ReadOptions,
    *,
    kind: Kind | None = None,
    progress: Progress | None = None,
    condense: Condense | None = None,
    weigh: Weigh | None = None,
) -> tuple[Batch, list[str]]:
    """One batch of labelled samples of one kind, and notes on all that was left out. Raises InputError if empty."""
    batch, notes = _training_batch(paths, options, kind, progress, condense, weigh, None)
    batch, strays = without_strays(batch)
    return batch, notes + strays


@contextmanager
def spooled_training(
    paths: Sequence[Path],
    options: ReadOptions,
    *,
    progress: Progress | None = None,
    condense: Condense | None = None,
    weigh: Weigh | None = None,
) -> Iterator[tuple[Batch, Spool, list[str]]]:
    """As `read_training`, but the samples wait in a spool, and the batch holds their numbers."""
    with empty_spool() as spool:
        numbered, notes = _training_batch(paths, options, None, progress, condense, weigh, spool)
        yield numbered, spool, notes


def _training_batch(
    paths: Sequence[Path],
    options: ReadOptions,
    kind: Kind | None,
    progress: Progress | None,
    condense: Condense | None,
    weigh: Weigh | None,
    spool: Spool | None,
) -> tuple[Batch, list[str]]:
    if absent := [path for path in paths if not Path(path).exists()]:
        raise InputError(f"{printable_name(absent[0])}: no such file or folder")
    labels, options = open_labels(options, _unpacked(paths, options))
    pieces = read_pieces(paths, options, kind, progress, condense)
    if weigh:
        has_label = (lambda origin: labels.apply([origin])[0].family is not None) if labels else None
        pieces = without_companions(pieces, weigh, options.learns_droppers, collections_by(has_label))
    batch, notes = training_set(main_batch(payloads(pieces), kind, spool), labels)
    return batch, notes + cautions(batch.origins)


def read_programs(
    paths: Sequence[Path],
    options: ReadOptions,
    *,
    condense: Condense | None = None,
    pick: Pick | None = None,
    weigh: Weigh | None = None,
) -> list[Batch]:
    """For each path, a batch that holds the one program that stands for it, or its failure."""
    distinct = {printable_name(path): path for path in paths}
    files = (
        Failure(Origin(name), "a folder, where one program is needed")
        if path.is_dir()
        else next(with_parts(walk([path])))
        for name, path in distinct.items()
    )
    pieces = _pieces(files, options, "program", None, condense)
    if weigh:
        pieces = without_companions(pieces, weigh, options.learns_droppers)
    by_file = groupby(pieces, lambda piece: piece.origin.submitted.id)
    found = {name: main_program(list(own), pick) for name, (_, own) in zip(distinct, by_file, strict=True)}
    return [found[printable_name(path)] for path in paths]


def gather(pieces: Iterable[Piece], kind: Kind) -> Iterator[Batch]:
    """Merge neighbouring pieces into batches that are large enough to judge quickly."""
    held: list[Batch] = []
    layout, samples, size = None, 0, 0
    for piece in pieces:
        own = layout_of(piece.batch) if piece.batch.origins else layout
        # A batch lists its failures last, so one that has any takes no later samples.
        if held and piece.batch.origins and (held[-1].failures or own != layout):
            yield join_batches(held, kind)
            held, samples, size = [], 0, 0
        held.append(piece.batch)
        layout, size = own, size + piece.size
        samples += piece.count
        if samples >= _BATCH_SAMPLES or size >= _BATCH_BYTES:
            yield join_batches(held, kind)
            held, layout, samples, size = [], None, 0, 0
    if held:
        yield join_batches(held, kind)


def _files(paths: Sequence[Path], options: ReadOptions) -> Iterator[File | Failure]:
    """Without the label file, if it lies among them."""
    labels = options.labels.resolve() if options.labels else None
    for file in with_parts(walk(paths)):
        found = isinstance(file, File) and not file.given and file.content
        if not (labels and isinstance(found, Path) and found.name == labels.name and found.resolve() == labels):
            yield file


def _unpacked(paths: Sequence[Path], options: ReadOptions) -> Iterator[File]:
    """Each file that is no archive or wrapper, and each member of those that are."""
    with Reader(options) as reader:
        for file in _files(paths, options):
            for member in reader.unpack(file):
                if isinstance(member, File) and member.size <= options.limits.file_bytes:
                    yield member


def _pieces(
    files: Iterator[File | Failure],
    options: ReadOptions,
    kind: Kind | None,
    progress: Progress | None,
    condense: Condense | None,
) -> Iterator[Piece]:
    files, count = _counted(files, progress)
    if options.scheduler:
        from kinsift.inputs.cluster import read_on_cluster

        yield from read_on_cluster(files, options, kind, partial(_condensed, condense), count, _for_workers(condense))
        return
    with Reader(options) as reader:
        for piece in _condensed(condense, reader.read_files(files, kind, _for_workers(condense))):
            count(piece.count)
            yield piece


def _counted(
    files: Iterator[File | Failure], progress: Progress | None
) -> tuple[Iterator[File | Failure], Callable[[int], None]]:
    """The same files, and what to call with each number of samples that has been read."""
    first = list(islice(files, _FILES_COUNTED))
    total, done = len(first) if len(first) < _FILES_COUNTED else 0, 0

    def count(samples: int) -> None:
        nonlocal done
        done += samples
        if progress:  # archives and tables hold more samples than there are files
            progress("reading", done, total if done <= total else 0)

    return chain(first, files), count


def _for_workers(condense: Condense | None) -> Condenser | None:
    return condense if isinstance(condense, Condenser) else None


def _condensed(condense: Condense | None, pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Where the workers have not done it."""
    condense = None if _for_workers(condense) else condense
    for piece in pieces:
        if condense and piece.batch.kind == "program":
            piece = replace(piece, batch=replace(piece.batch, samples=list(map(condense, piece.batch.samples))))
        yield piece
