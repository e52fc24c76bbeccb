"""Settling which of a training table's columns hold numbers, and saying how each was read."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from kinsift._util.mixed_columns import MixedColumn, is_identifier
from kinsift.inputs.formats.tables import ROLES
from kinsift.inputs.notes import some
from kinsift.samples import Batch

_COLUMNS_SHOWN = 6


def without_stray_text(batch: Batch) -> Batch:
    """Fail the rows that have text in a column of numbers. Much text makes it a column of categories."""
    reasons: dict[int, str] = {}
    numbers = {}
    for name in _text_columns(batch.samples):
        mixed = MixedColumn.of(batch.samples[name])
        if mixed.holds_numbers(strays_allowed=1) and not mixed.placeholders:  # the model must learn its placeholders
            numbers[name] = mixed.numbers
            reasons |= {row: f"column {name!r} holds numbers, but here {t[:40]!r}" for row, t in mixed.texts.items()}
    frame = batch.samples.copy(deep=False)
    for name, values in numbers.items():
        frame[name] = values
    return replace(batch, samples=frame).refusing(reasons)


def column_notes(frame: pd.DataFrame) -> list[str]:
    """A line for each way in which columns were read."""
    categories, identifiers, placeholders = {}, [], {}
    for name in _text_columns(frame):
        if words := MixedColumn.of(frame[name]).placeholders:
            placeholders[name] = words
        elif is_identifier(levels := frame[name].nunique(dropna=False), len(frame)):
            identifiers.append(name)
        else:
            categories[name] = levels
    categories |= {name: frame[name].nunique(dropna=False) for name in frame.select_dtypes("category")}
    numeric = [name for name in frame if name not in categories and name not in identifiers]
    gaps = frame.isna().sum()
    lines = {
        "of numbers": [_with_range(frame[name]) for name in numeric[:_COLUMNS_SHOWN]] + numeric[_COLUMNS_SHOWN:],
        "with gaps": [f"{name} ({gaps[name]})" for name in numeric if gaps[name]],
        "in which a word is a gap": [f"{name} ({', '.join(words)})" for name, words in placeholders.items()],
        "of categories": [f"{name} ({levels} values)" for name, levels in categories.items()],
        "left out, as text that differs in every row": identifiers,
        "that describe the rows": [f"{name} ({role})" for name, role in frame.attrs.get(ROLES, {}).items() if name],
    }
    return [f"columns {way} ({len(names)}): {some(names, _COLUMNS_SHOWN)}" for way, names in lines.items() if names]


def _text_columns(frame: pd.DataFrame) -> list[str]:
    texts = (name for name, dtype in frame.dtypes.items() if dtype.kind in "OUT")
    return [name for name in texts if not isinstance(frame[name].dtype, pd.CategoricalDtype)]


def _with_range(column: pd.Series) -> str:
    if column.dtype.kind not in "iuf" or column.isna().all():
        return str(column.name)
    least, greatest = (np.format_float_positional(end, 4, trim="-") for end in (column.min(), column.max()))
    return f"{column.name} ({least} to {greatest})" if len(least + greatest) < 32 else str(column.name)
