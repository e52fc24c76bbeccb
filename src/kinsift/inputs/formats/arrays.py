"""NumPy files: tables, images, sparse matrices and graphs. Nothing is unpickled."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from kinsift.errors import InputError
from kinsift.inputs.formats.delimited import column_key
from kinsift.inputs.formats.rows import DESCRIBING_COLUMNS, RowOrigins
from kinsift.inputs.formats.task import BLOCK_BYTES
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.samples import Batch, Kind

_ALIASES = {
    "ids": "id",
    "filenames": "filename",
    "families": "family",
    "labels": "label",
    "y": "label",
    "dates": "date",
}
_SAMPLE_ARRAYS = ("x", "features", "images")
_GRAPHS_AT_ONCE = 256


def read_arrays(file: File, options: ReadOptions) -> Iterator[Batch]:
    arrays = _load(file)
    kind, samples = _samples(arrays)
    count = len(samples) if kind == "graph" else samples.shape[0]
    described = {name: values for name, values in arrays.items() if name in DESCRIBING_COLUMNS}
    described |= {
        name: arrays[name] for name in options.key_columns if name in arrays and arrays[name].shape == (count,)
    }
    for name, values in described.items():
        if values.shape not in ((count,), (count, 1)):
            raise InputError(f"there are {count} samples, but the array {name!r} has the shape {values.shape}")
    step = _GRAPHS_AT_ONCE if kind == "graph" else max(BLOCK_BYTES * count // max(8 * samples.size, 1), 1)
    origins = RowOrigins(file, options.key_columns)
    for start in range(0, count, step):
        rows, block = range(start, min(start + step, count)), samples[start : start + step]
        columns = {name: _listed(values[start : start + step]) for name, values in described.items()}
        batch = Batch(kind, origins.of(columns, rows), block)
        yield batch if kind == "graph" else batch.refusing(dict.fromkeys(_infinite_rows(block), "holds infinity"))


def _load(file: File) -> dict[str, np.ndarray]:
    with file.open() as stream:
        try:
            loaded = np.load(stream, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"x": loaded}
            return {_ALIASES.get(column_key(name), column_key(name)): loaded[name] for name in loaded}
        except ValueError as error:
            if "pickle" not in str(error):
                raise
            raise InputError("holds Python objects, which are unsafe to load: save text with .astype(str)") from None


def _listed(values: np.ndarray) -> list[Any]:
    return (values.astype(str) if values.dtype.kind == "M" else values).ravel().tolist()


def _samples(arrays: dict[str, np.ndarray]) -> tuple[Kind, Any]:
    if {"src", "dst", "edge_offsets"} <= arrays.keys():
        from kinsift.inputs.formats.edge_lists import adjacency

        edges = np.stack([arrays["src"], arrays["dst"]], axis=1)
        return "graph", [adjacency(edges[start:end]) for start, end in pairwise(arrays["edge_offsets"])]
    if {"data", "format", "shape"} <= arrays.keys():
        return "table", _sparse(arrays)
    numeric = {name: a for name, a in arrays.items() if a.dtype.kind in "biuf" and name not in DESCRIBING_COLUMNS}
    wide = [numeric[name] for name in _SAMPLE_ARRAYS if name in numeric][:1]
    wide = wide or [numeric[name] for name in sorted(numeric) if numeric[name].ndim > 1]
    if not wide or wide[0].ndim < 2 or len({len(array) for array in wide}) > 1 or not wide[0].size:
        raise InputError(f"no array holds the samples, one to a row: call it X (the file has {', '.join(arrays)})")
    if len(wide) == 1:
        return "image" if wide[0].ndim in (3, 4) else "table", wide[0]
    return "table", np.hstack([array.reshape(len(array), -1) for array in wide])


def _sparse(arrays: dict[str, np.ndarray]) -> Any:
    """The layout of `scipy.sparse.save_npz`, which may have labels beside it."""
    from scipy import sparse

    shape, format = tuple(arrays["shape"]), arrays["format"].astype(str).item()
    if format == "coo":
        coordinates = tuple(arrays["coords"]) if "coords" in arrays else (arrays["row"], arrays["col"])
        return sparse.csr_array((arrays["data"], coordinates), shape)
    if format not in ("csr", "csc"):
        raise InputError(f"sparse matrices must be saved as CSR, CSC or COO, not {format}")
    matrix = getattr(sparse, f"{format}_array")((arrays["data"], arrays["indices"], arrays["indptr"]), shape)
    matrix.check_format(full_check=True)  # wild indices would crash the process that uses them
    return matrix.tocsr()


def _infinite_rows(block: Any) -> list[int]:
    if isinstance(block, np.ndarray):
        return np.flatnonzero(np.isinf(block).reshape(len(block), -1).any(axis=1)).tolist()
    return block.tocoo().row[np.isinf(block.data)].tolist()
