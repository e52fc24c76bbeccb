"""Feature tables with named columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kinsift._util.columns import ColumnRange, loose_name
from kinsift.errors import InputError
from kinsift.inputs.formats.delimited import column_key
from kinsift.inputs.formats.rows import (
    DATE_COLUMNS,
    DESCRIBING_COLUMNS,
    GROUP_COLUMNS,
    ID_COLUMNS,
    LABEL_COLUMNS,
    RowOrigins,
    first_present,
)
from kinsift.inputs.formats.task import BLOCK_BYTES
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.samples import Batch

ROLES = "roles"  # in a frame's `attrs`: what each column that is no feature was taken for


class Header:
    """What each of a table's columns is for."""

    def __init__(self, file: File, names: Sequence[str], options: ReadOptions) -> None:
        if repeated := [name for name, count in Counter(map(str.casefold, names)).items() if name and count > 1]:
            raise InputError(f"two columns are called {repeated[0]!r}: rename one")
        self._names, self._options = names, options
        self._origins = RowOrigins(file, options.key_columns)
        keys = list(map(column_key, names))
        self._shared = first_present(options.key_columns, keys)
        describing = DESCRIBING_COLUMNS | {self._shared}
        self.described = {key: keys.index(key) for key in keys if key in describing}
        model = options.columns
        wanted = set(map(loose_name, model.names)) if model and model.by_name else set()
        # An unnamed column is a saved index, and row numbers follow the label in a sorted table.
        self.features = {
            name: position
            for position, (name, key) in enumerate(zip(names, keys, strict=True))
            if loose_name(name) in wanted or (key and key not in describing)
        }
        if not self.features:
            raise InputError("the table has no feature columns; if it is a label file, give it with --labels")

    @property
    def id_column(self) -> str | None:
        return self._name(first_present(ID_COLUMNS, self.described))

    @property
    def ranges(self) -> dict[str, ColumnRange] | None:
        """What the model's numeric columns held in training, by their names here."""
        model = self._options.columns
        if model is None or model.ranges is None:
            return None
        if not model.by_name:
            return {name: known for name, known in zip(self.features, model.ranges, strict=False) if known}
        by_name = dict(zip(map(loose_name, model.names), model.ranges, strict=True))
        return {name: known for name in self.features if (known := by_name.get(loose_name(name)))}

    def batch(self, table: pa.Table, features: dict[str, Any], rows: Sequence[int], unread: Mapping[int, str]) -> Batch:
        """`table` holds the describing columns. The `unread` rows fail, and so do those that hold infinity."""
        described = {key: table.column(position).to_pylist() for key, position in self.described.items()}
        origins, frame = self._origins.of(described, rows), pd.DataFrame(features)
        frame.attrs[ROLES] = self._roles()
        reasons = {}
        for name, column in features.items():
            if column.dtype.kind in "fO":
                for row in np.flatnonzero((column == np.inf) | (column == -np.inf)).tolist():
                    reasons[row] = f"column {name!r} holds infinity"
        return Batch("table", origins, frame).refusing(reasons | dict(unread))

    def _roles(self) -> dict[str, str]:
        is_certain = not (self._origins.family in LABEL_COLUMNS and self._origins.file.family)  # folders may outrank it
        keys = {
            "id": first_present(ID_COLUMNS, self.described),
            "family" if is_certain else "family or verdict": None if self._options.labels else self._origins.family,
            "date": first_present(DATE_COLUMNS, self.described),
            "duplicate group": first_present(GROUP_COLUMNS, self.described),
            "link to the label file": self._shared,
        }
        roles = dict.fromkeys((self._names[position] for position in self.described.values()), "no feature")
        return roles | {name: role for role, key in keys.items() if (name := self._name(key)) is not None}

    def _name(self, key: str | None) -> str | None:
        return None if key is None else self._names[self.described[key]]


def read_parquet(file: File, options: ReadOptions) -> Iterator[Batch]:
    from pyarrow import parquet

    with file.open() as stream:
        # Unbuffered, pyarrow holds a whole row group, which is up to a million rows as pandas saves them.
        source = parquet.ParquetFile(stream, page_checksum_verification=True, buffer_size=1 << 16, pre_buffer=False)
        start = 0
        names = source.schema_arrow.names
        header = Header(file, names, options)
        for block in source.iter_batches(max(BLOCK_BYTES // (8 * len(names)), 1), use_threads=False):
            features: dict[str, Any] = {}
            for name in header.features:
                features |= _parquet_features(name, block[name])
            yield header.batch(block, features, range(start, start + len(block)), {})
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
