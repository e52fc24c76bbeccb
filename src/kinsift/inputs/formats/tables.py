"""Feature tables with named columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kinsift.errors import InputError
from kinsift.inputs.formats.delimited import column_key
from kinsift.inputs.formats.rows import DESCRIBING_COLUMNS, row_origins
from kinsift.inputs.formats.task import BLOCK_BYTES
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.samples import Batch

_STRAY_SHARE = 0.1
_SAVED_INDEXES = {"", "unnamed:_0", "_index_level_0_"}  # row numbers follow the label in a sorted table


def is_feature(name: str) -> bool:
    return column_key(name) not in DESCRIBING_COLUMNS | _SAVED_INDEXES


def check_names(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(name.casefold() for name in names).items() if name and count > 1]:
        raise InputError(f"two columns are called {repeated[0]!r}: rename one")
    if not any(map(is_feature, names)):
        raise InputError("the table has no feature columns; if it is a label file, give it with --labels")


def table_batch(file: File, table: pa.Table, features: dict[str, Any], rows: Sequence[int]) -> Batch:
    """`table` holds the describing columns. Rows that hold infinity fail."""
    keys = {column_key(name): position for position, name in enumerate(table.column_names)}
    described = {key: table.column(position).to_pylist() for key, position in keys.items() if key in DESCRIBING_COLUMNS}
    frame = pd.DataFrame(features)
    reasons = {}
    for name, column in features.items():
        if column.dtype.kind in "fO":
            for row in np.flatnonzero((column == np.inf) | (column == -np.inf)).tolist():
                reasons[row] = f"column {name!r} holds infinity"
    return Batch("table", row_origins(file, described, rows), frame).refusing(reasons)


def read_parquet(file: File, options: ReadOptions) -> Iterator[Batch]:
    from pyarrow import parquet

    with file.open() as stream:
        # Unbuffered, pyarrow holds a whole row group, which is up to a million rows as pandas saves them.
        source = parquet.ParquetFile(stream, page_checksum_verification=True, buffer_size=1 << 16, pre_buffer=False)
        start = 0
        names = source.schema_arrow.names
        check_names(names)
        for block in source.iter_batches(max(BLOCK_BYTES // (8 * len(names)), 1), use_threads=False):
            features: dict[str, Any] = {}
            for name in filter(is_feature, names):
                features |= _parquet_features(name, block[name])
            yield table_batch(file, block, features, range(start, start + len(block)))
            start += len(block)


def _parquet_features(name: str, column: pa.Array) -> dict[str, Any]:
    if not pa.types.is_nested(column.type):
        is_number = pa.types.is_boolean(column.type) or pa.types.is_decimal(column.type)
        return {name: (column.cast(pa.float64()) if is_number else column).to_pandas()}
    try:  # an embedding in one column
        vectors = np.stack(column.to_numpy(zero_copy_only=False)).astype(float)
        return {f"{name}[{position}]": values for position, values in enumerate(vectors.reshape(len(column), -1).T)}
    except (ValueError, TypeError):
        raise InputError(f"column {name!r} holds nested values that are not vectors of one length") from None


def without_stray_text(batch: Batch) -> Batch:
    """Fail the rows that have text in a column of numbers. Much text makes it a column of categories."""
    reasons: dict[int, str] = {}
    numeric = []
    for name, column in batch.samples.select_dtypes(object, exclude="str").items():
        texts = column[column.map(type) == str]  # noqa: E721
        if len(texts) <= max(1, _STRAY_SHARE * column.count()) and len(texts) < column.count():
            numeric.append(name)
            reasons |= {row: f"column {name!r} holds numbers, but here {text[:40]!r}" for row, text in texts.items()}
    batch = batch.refusing(reasons)
    return replace(batch, samples=batch.samples.infer_objects()) if numeric else batch
