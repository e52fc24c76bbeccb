"""Rows of features as bytes. A sparse row is its columns, as 64-bit integers, and then its values."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np
from scipy import sparse

from kinsift.model.references import stack_rows
from kinsift.openset.recognizer import Vectors

_COLUMN = np.dtype("<i8")


def encode_rows(x: Vectors) -> tuple[str, list[bytes]]:
    """What all rows have in common, and each row's content."""
    dense = isinstance(x, np.ndarray)
    layout = json.dumps({"sparse": not dense, "dtype": x.dtype.str, "shape": x.shape[1:]})
    if isinstance(x, np.ndarray):
        return layout, [row.tobytes() for row in x]
    columns = x.indices.astype(_COLUMN, copy=False)
    return layout, [columns[start:end].tobytes() + x.data[start:end].tobytes() for start, end in pairwise(x.indptr)]


def decode_rows(rows: Sequence[tuple[str, bytes]]) -> Vectors:
    runs = [_decode(layout, [content for _, content in run]) for layout, run in groupby(rows, itemgetter(0))]
    return runs[0] if len(runs) == 1 else stack_rows(runs)


def _decode(layout: str, contents: list[bytes]) -> Vectors:
    form = json.loads(layout)
    dtype, shape = np.dtype(form["dtype"]), (len(contents), *form["shape"])
    if not form["sparse"]:
        return np.frombuffer(bytearray().join(contents), dtype).reshape(shape)
    counts = [len(content) // (_COLUMN.itemsize + dtype.itemsize) for content in contents]
    pairs = list(zip(contents, counts, strict=True))
    columns = np.concatenate([np.frombuffer(content, _COLUMN, count) for content, count in pairs])
    values = np.concatenate(
        [np.frombuffer(content, dtype, offset=count * _COLUMN.itemsize) for content, count in pairs]
    )
    index = sparse.get_index_dtype(maxval=max(shape[1], len(columns)))
    x = sparse.csr_array((values, columns.astype(index, copy=False), np.cumsum([0, *counts], dtype=index)), shape)
    x.check_format()  # SciPy's native code trusts the indices
    return x
