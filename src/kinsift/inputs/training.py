"""From all that was read to one batch of labelled samples, with an account of the rest."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from kinsift.errors import InputError
from kinsift.inputs.file_reader import Piece
from kinsift.inputs.formats.rows import are_verdicts
from kinsift.inputs.labels.dates import with_iso_dates
from kinsift.inputs.labels.families import UNKNOWN, check_are_families, common_spellings, family_key, is_unlabelled
from kinsift.inputs.labels.joining import with_families
from kinsift.inputs.labels.label_file import LabelFile
from kinsift.inputs.merging import join_batches, layout_of
from kinsift.inputs.notes import some
from kinsift.inputs.spool import Spool
from kinsift.samples import PLURALS, Batch, Failure, Kind, Origin, is_frame

# A table outweighs the few pictures beside it, but a label file not the programs that it lies among.
_LABEL_WEIGHT = 5
_REASONS_SHOWN = 5


def main_batch(source: Iterable[Piece], kind: Kind | None, spool: Spool | None = None) -> Batch:
    """Merge the files of the commonest layout. The samples of the others become failures.

    With a `spool`, the batch holds the samples' numbers in it.
    """
    pieces, layouts = [], []
    shared: dict[Hashable, Hashable] = {}  # a layout holds every column's name
    for piece in source:
        layout = layout_of(piece.batch, any_image_size=True) if piece.batch.origins else None
        layouts.append(shared.setdefault(layout, layout))
        pieces.append(replace(piece, batch=spool.put(piece.batch)) if spool else piece)
    files: dict[Hashable, set[str]] = defaultdict(set)
    labelled_files: dict[Hashable, set[str]] = defaultdict(set)
    samples: Counter[Hashable] = Counter()
    for piece, layout in zip(pieces, layouts, strict=True):
        if layout is not None:
            files[layout].add(piece.file)
            samples[layout] += len(piece.batch.origins)
            if any(origin.family for origin in piece.batch.origins):
                labelled_files[layout].add(piece.file)
    weights = {layout: len(files[layout]) + _LABEL_WEIGHT * len(labelled_files[layout]) for layout in files}
    main = max(files, key=lambda layout: (weights[layout], samples[layout]), default=None)
    main_kind = pieces[layouts.index(main)].batch.kind if files else kind or "program"
    batches: list[Batch] = []
    for piece, layout in zip(pieces, layouts, strict=True):
        batch = piece.batch
        if layout not in (None, main):
            what = "has other columns than" if batch.kind == main_kind else f"holds {PLURALS[batch.kind]}, unlike"
            batch = Batch.failed(Origin(piece.file), f"{what} most of the files")
            if batches and batches[-1] == batch:
                continue
        batches.append(batch)
    return join_batches(batches, main_kind)


def training_set(batch: Batch, labels: LabelFile | None) -> tuple[Batch, list[str]]:
    origins, notes = with_families(batch, labels)
    batch = replace(batch, origins=origins)
    notes = failure_notes(batch.failures) + notes
    if not batch.origins:
        raise InputError("; ".join(["nothing could be read" if notes else "there are no files to read", *notes]))

    spellings = common_spellings(origin.family or "" for origin in batch.origins)
    if any(origin.row is not None for origin in batch.origins):  # folders are named on purpose
        check_are_families(spellings)
    families = {name: None if is_unlabelled(name) else spelling for name, spelling in spellings.items()}
    if merged := sorted(f"{name} as {family}" for name, family in families.items() if family and name != family):
        notes.append(f"{len(merged)} spellings of families were merged: {some(merged)}")
    left_out = [origin for origin in batch.origins if families[origin.family or ""] is None]
    if left_out:
        called = sum(family_key(origin.family or "") == UNKNOWN for origin in left_out)
        notes.append(
            f"{len(left_out)} unlabelled samples were left out"
            + (f' ({called} of them in the family "unknown")' if called else "")
            + f": {some(origin.id for origin in left_out)}"
        )
    origins = [o if o.family == (f := families[o.family or ""]) else replace(o, family=f) for o in batch.origins]
    disputed = _disputed(origins)
    if disputed:
        examples = (f"{origins[row].id} ({origins[row].family})" for row in sorted(disputed))
        notes.append(f"{len(disputed)} copies of one file with conflicting families were left out: {some(examples)}")
    origins, date_notes = with_iso_dates(origins)
    kept = [row for row, origin in enumerate(origins) if origin.family is not None and row not in disputed]
    if not kept:
        way_out = "put each family's files in a folder of its own, add a `family` column, or give --labels"
        raise InputError("; ".join(["no sample has a family" + ("" if labels else f": {way_out}"), *notes]))
    batch = replace(batch, origins=origins)
    if len(kept) < len(origins):
        batch = replace(batch.take(kept), failures=batch.failures)
    return batch, notes + date_notes + _verdict_notes(batch.origins, labels)


def without_strays(batch: Batch) -> tuple[Batch, list[str]]:
    """A table without the rows that have text in a column of numbers, and notes on those and on its columns."""
    if not is_frame(batch.samples):
        return batch, []
    from kinsift.inputs.table_columns import column_notes, without_stray_text

    kept = without_stray_text(batch)
    return kept, failure_notes(kept.failures[len(batch.failures) :]) + column_notes(kept.samples)


def failure_notes(failures: Sequence[Failure]) -> list[str]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for failure in failures:
        by_reason[failure.reason].append(failure.origin.id)
    commonest = sorted(by_reason.items(), key=lambda item: -len(item[1]))
    notes = [f"{len(ids)} left out ({some(ids)}): {reason}" for reason, ids in commonest[:_REASONS_SHOWN]]
    if rest := [id for _, ids in commonest[_REASONS_SHOWN:] for id in ids]:
        notes.append(f"{len(rest)} more left out for other reasons: {some(rest)}")
    return notes


def _verdict_notes(origins: list[Origin], labels: LabelFile | None) -> list[str]:
    """Two classes may be what a researcher wants. One family called 1 never is."""
    families = sorted({origin.family or "" for origin in origins})
    from_label_column = labels is not None or all(origin.folder is not None for origin in origins)
    if not (from_label_column and are_verdicts(families)):
        return []
    advice = "add a `family` column" + ("" if labels else ", give each family a folder of its own, or give --labels")
    if len(families) == 1 and not families[0].isalpha():
        raise InputError(f"every label is {families[0]}, which is a verdict and no family: {advice}")
    return [f"the labels only tell {' from '.join(families)}; to name families, {advice}"] if families[1:] else []


def _disputed(origins: list[Origin]) -> set[int]:
    """Copies of one file in two families. A file's own label outranks one that it has from a wrapper."""
    hashed = {row: origin for row, origin in enumerate(origins) if origin.sha256 and origin.family}
    own: dict[str | None, str | None] = {}
    disputed = {o.sha256 for o in hashed.values() if not o.wrapped and own.setdefault(o.sha256, o.family) != o.family}
    inherited: dict[str | None, str | None] = {}
    wrapped = [origin for origin in hashed.values() if origin.wrapped and origin.sha256 not in own]
    disputed |= {o.sha256 for o in wrapped if inherited.setdefault(o.sha256, o.family) != o.family}
    return {row for row, o in hashed.items() if o.sha256 in disputed or own.get(o.sha256, o.family) != o.family}
