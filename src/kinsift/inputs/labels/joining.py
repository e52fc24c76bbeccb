"""Giving samples their families and dates."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from kinsift.errors import InputError, SettingError
from kinsift.inputs.formats.rows import TOTALS, are_verdicts
from kinsift.inputs.labels.dates import with_iso_dates
from kinsift.inputs.labels.families import is_unlabelled
from kinsift.inputs.labels.label_file import LabelFile
from kinsift.inputs.labels.rule_labels import RuleLabels, holds_rules
from kinsift.inputs.notes import some
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.samples import Batch, Origin

CONFLICTS_SHOWN = 50


def open_labels(options: ReadOptions, unpacked: Iterable[File] = ()) -> tuple[LabelFile | None, ReadOptions]:
    """The label file, if any, and the options with which to read the samples that it labels.

    Only YARA rules look at the `unpacked` files.
    """
    if not options.labels:
        return None, options
    if holds_rules(options.labels):
        if options.labels_by_order:
            raise SettingError("--labels-by-order is for tables, not for YARA rules")
        return RuleLabels(options.labels, unpacked), options
    labels = LabelFile.read(options.labels, by_order=options.labels_by_order)
    return labels, options if labels.by_order else replace(options, key_columns=labels.key_columns)


def labelled(batch: Batch, labels: LabelFile | None, *, whole: bool = False) -> Batch:
    """`whole` is whether the batch holds all that was read."""
    if labels and labels.by_order and not whole:
        raise SettingError("--labels-by-order cannot be used here: give the table and the label file an id column")
    origins = labels.apply(batch.origins) if labels and not whole else with_families(batch, labels)[0]
    origins = [replace(o, family=None) if o.family is not None and is_unlabelled(o.family) else o for o in origins]
    return replace(batch, origins=with_iso_dates(origins)[0])


def with_families(batch: Batch, labels: LabelFile | None) -> tuple[list[Origin], list[str]]:
    """The origins of all that was read, each with its family as it was written, and notes."""
    if labels is None:
        return _folders_before_verdicts(batch.origins)
    everything = batch.origins + [failure.origin for failure in batch.failures if failure.reason != TOTALS]
    if labels.by_order or _is_bodmas(everything, labels):
        if not _is_one_table(everything, len(labels.rows)):
            raise InputError(
                f"{labels.name} has {len(labels.rows)} labels, so by order it takes one table of as many rows, "
                f"not {len(everything)} samples"
            )
        origins = [labels.rows[origin.row or 0].put_on(origin) for origin in batch.origins]
        return origins, [f"the samples were matched to the rows of {labels.name} by their order"]
    origins = labels.apply(batch.origins)
    labels.apply(failure.origin for failure in batch.failures)
    return origins, _join_notes(labels, origins)


def _folders_before_verdicts(origins: list[Origin]) -> tuple[list[Origin], list[str]]:
    """A `label` column that only tells malicious from benign gives way to the folders."""
    in_folders = [origin for origin in origins if origin.folder]
    if not in_folders or not are_verdicts(origin.family for origin in in_folders):
        return origins, []
    origins = [replace(origin, family=origin.folder) if origin.folder else origin for origin in origins]
    return origins, ["the label column only tells malicious from benign, so the folders give the families"]


def _is_bodmas(origins: list[Origin], labels: LabelFile) -> bool:
    """Its arrays name no rows, and only their order ties them to its label file."""
    unnamed = (re.search(r"(?i)\.np[yz]#\d+$", origin.id) and not origin.key for origin in origins)
    return labels.is_bodmas and bool(origins) and all(unnamed)


def _is_one_table(origins: list[Origin], rows: int) -> bool:
    return len(origins) == rows and {origin.row for origin in origins} == set(range(rows))


def _join_notes(labels: LabelFile, origins: list[Origin]) -> list[str]:
    notes = labels.notes()
    if unmatched := labels.unmatched():
        notes.append(f"{len(unmatched)} rows of {labels.name} match no sample: {some(unmatched)}")
    if len(unmatched) == len(labels.rows) and origins and origins[0].row is not None:
        notes.append("give both files an id column, or --labels-by-order if their rows are in the same order")
    if labels.conflicts:
        conflicts = some(labels.conflicts, CONFLICTS_SHOWN)
        notes.append(f"{len(labels.conflicts)} samples have conflicting labels, so none: {conflicts}")
    if labels.broken:
        notes.append(f"{len(labels.broken)} lines of {labels.name} could not be read: {some(labels.broken)}")
    return notes
