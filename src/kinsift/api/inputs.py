"""What Python callers hand in, turned into the batches that files give."""

from __future__ import annotations

import os
import sys
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from kinsift.errors import InputError, KinsiftWarning, UnreadableInputWarning
from kinsift.inputs.labels.dates import with_iso_dates
from kinsift.inputs.options import ReadOptions
from kinsift.kinds import kind_named
from kinsift.programs.program import Program
from kinsift.samples import PLURALS, Batch, Kind, Origin, count_samples, is_frame


@dataclass(frozen=True)
class Given:
    """`rows` holds the caller's position of each of the batch's samples: unreadable files leave gaps."""

    batch: Batch
    rows: np.ndarray

    @property
    def count(self) -> int:
        return len(self.rows) + len(self.batch.failures)


def kind_of(x: Any) -> Kind:
    x = _unwrapped(x)
    if not isinstance(x, list):
        return "image" if isinstance(x, np.ndarray) and x.ndim in (3, 4) else "table"
    if not x:
        return "table"
    if isinstance(x[0], str | os.PathLike | Program):
        return "program"
    if sparse.issparse(x[0]) or (isinstance(x[0], tuple) and any(map(sparse.issparse, x[0]))):  # with node features
        return "graph"
    if np.ndim(x[0]) > 1:
        return "image" if len(set(map(np.shape, x))) == 1 else "graph"
    if np.ndim(x[0]) == 1 and (len(set(map(len, x))) > 1 or all(isinstance(token, str) for token in x[0])):
        return "sequence"
    return "table"


def given(x: Any, kind: Kind, reading: ReadOptions, condense: Any = None, pick: Any = None) -> Given:
    input_kind = kind_named(kind)
    if isinstance(x, str | os.PathLike):
        raise InputError("X must be a list with one entry per sample, not a single path")
    x = _unwrapped(x)
    if kind == "program":
        return _programs(x, reading, condense, pick)
    if isinstance(x, list) and x and not input_kind.resembles(kind_of(x)):
        raise InputError(f"expected {input_kind.plural}, but X holds {PLURALS[kind_of(x)]}")
    x = input_kind.collected(x)
    if isinstance(x, np.ndarray) and not x.ndim:
        raise InputError(f"X must hold one entry per sample, but it is {x!r}")
    return Given(Batch.of(kind, x), np.arange(count_samples(x)))


def labelled(samples: Given, y: Any, groups: Any = None, dates: Any = None) -> tuple[Batch, np.ndarray]:
    """The batch, with any groups and dates on its origins, and its labels."""
    labels = checked_labels(y)
    columns = {"labels": labels, "groups": groups, "dates": dates}
    for name, column in columns.items():
        if column is not None and len(column) != samples.count:
            raise InputError(
                f"inconsistent numbers of samples: X has {samples.count}, but there are {len(column)} {name}"
            )
    origins = samples.batch.origins
    if groups is not None or dates is not None:
        marks, days = (_texts(column, samples.rows) for column in (groups, dates))
        origins = [replace(o, group=mark, date=day) for o, mark, day in zip(origins, marks, days, strict=True)]
    if dates is not None:
        origins, notes = with_iso_dates(origins)
        for note in notes:
            warnings.warn(note, KinsiftWarning, stacklevel=3)
    return replace(samples.batch, origins=origins), labels[samples.rows]


def checked_labels(y: Any) -> np.ndarray:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    labels = column_or_1d(y, warn=True)
    if labels.dtype.kind in "OT":
        types = {isinstance(label, str) for label in labels}
        labels = np.array(labels.tolist())
        if len(types) > 1 or labels.dtype == object:
            raise InputError("Unknown label type: labels must be all text or all whole numbers, with none missing")
    if labels.dtype.kind == "f" and not (np.isfinite(labels).all() and (labels == np.round(labels)).all()):
        raise InputError("Unknown label type: y is continuous, or holds NaN or infinity")
    return labels.astype(str) if labels.dtype.kind == "S" else labels


def _texts(column: Any, rows: np.ndarray) -> list[str | None]:
    if column is None:
        return [None] * len(rows)
    values = list(column)
    return [None if _is_missing(values[row]) else str(values[row]) for row in rows]


def _is_missing(value: Any) -> bool:
    """None, NaN or NaT, or pandas's NA, which is neither equal nor unequal to anything."""
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None) or bool(value != value)


def _unwrapped(x: Any) -> Any:
    """A list where each entry is an object of its own, otherwise a DataFrame or a dense or sparse array."""
    if hasattr(x, "to_pandas"):
        x = x.to_pandas()
    if hasattr(x, "detach"):
        x = x.detach().cpu()
    if isinstance(x, list) or sparse.issparse(x) or is_frame(x):
        return x
    if not hasattr(x, "__array__") and hasattr(x, "__iter__"):
        return list(x)
    x = np.asarray(x)
    return x.tolist() if x.ndim == 1 and x.dtype.kind in "OUT" else x


def _programs(x: Any, reading: ReadOptions, condense: Any, pick: Any) -> Given:
    from kinsift.inputs.batches import join_batches, read_programs
    from kinsift.inputs.training import failure_notes
    from kinsift.kinship.weighing import weight_of

    if not isinstance(x, list) or not x or not all(isinstance(item, str | os.PathLike | Program) for item in x):
        raise InputError("expected programs: a list of paths, with at least one")
    paths = [Path(item) for item in x if not isinstance(item, Program)]
    read = iter(read_programs(paths, reading, condense=condense, pick=pick, weigh=None if pick else weight_of))
    batches = [
        Batch("program", [Origin(str(row))], [item]) if isinstance(item, Program) else next(read)
        for row, item in enumerate(x)
    ]
    batch = join_batches(batches)
    if batch.failures:
        warnings.warn("; ".join(failure_notes(batch.failures)), UnreadableInputWarning, stacklevel=4)
    return Given(batch, np.flatnonzero([len(batch.origins) for batch in batches]))
