"""Giving samples their families and dates."""

from __future__ import annotations

from dataclasses import replace

from kinsift.inputs.labels.dates import with_iso_dates
from kinsift.inputs.labels.families import is_unlabelled
from kinsift.inputs.labels.label_file import LabelFile
from kinsift.inputs.options import ReadOptions
from kinsift.samples import Batch


def open_labels(options: ReadOptions) -> tuple[LabelFile | None, ReadOptions]:
    """The label file, if any, and the options with which to read the samples that it labels."""
    return LabelFile.read(options.labels) if options.labels else None, options


def labelled(batch: Batch, labels: LabelFile | None, *, whole: bool = False) -> Batch:
    """`whole` is whether the batch holds all that was read."""
    origins = labels.apply(batch.origins) if labels else batch.origins
    origins = [replace(o, family=None) if o.family is not None and is_unlabelled(o.family) else o for o in origins]
    return replace(batch, origins=with_iso_dates(origins)[0])
