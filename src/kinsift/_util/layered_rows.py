"""Sparse rows that stay in their file while some are taken out, added or moved."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from kinsift._util.checked_arrays import LongArray
from kinsift._util.large_arrays import concatenated, stacked_rows, taken_rows
from kinsift.errors import ModelError


@dataclass(frozen=True)
class Layers:
    """The rows of a file, the recent ones that came after it, and which of both are wanted."""

    values: LongArray
    columns: LongArray
    bounds: np.ndarray  # of the file's rows
    recent: sparse.csr_array
    sources: np.ndarray  # for each row its number in the file. The recent rows are numbered on from there

    @property
    def file_rows(self) -> int:
        return len(self.bounds) - 1

    def taken(self, rows: np.ndarray) -> Layers:
        sources = self.sources[rows]
        is_recent = sources >= self.file_rows
        kept, numbers = np.unique(sources[is_recent] - self.file_rows, return_inverse=True)
        sources[is_recent] = self.file_rows + numbers
        return replace(self, recent=taken_rows(self.recent, kept), sources=sources)

    def followed_by(self, x: sparse.csr_array) -> Layers:
        added = self.file_rows + self.recent.shape[0] + np.arange(x.shape[0])
        return replace(self, recent=stacked_rows([self.recent, x]), sources=np.append(self.sources, added))

    def row(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Its values and its columns."""
        return self._run(self.sources[row], 1)

    def gathered(self, rows: Any) -> sparse.csr_array:
        sources = self.sources[rows]
        starts_run = (np.diff(sources, prepend=-2) != 1) | (sources == self.file_rows)
        cuts = [*np.flatnonzero(starts_run).tolist(), len(sources)]
        runs = [self._run(sources[start], end - start) for start, end in pairwise(cuts)] or [self._run(0, 0)]
        values, columns = runs[0] if len(runs) == 1 else map(concatenated, zip(*runs, strict=True))
        return sparse.csr_array((values, columns, self.bounds_of(sources)), (len(sources), self.recent.shape[1]))

    def bounds_of(self, sources: np.ndarray) -> np.ndarray:
        return np.append(0, np.cumsum(self._sizes[sources], dtype=np.int64))

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.append(np.diff(self.bounds), np.diff(self.recent.indptr))

    def _run(self, first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Of sources that follow one another in one layer."""
        if first >= self.file_rows:
            entries = slice(*self.recent.indptr[[first - self.file_rows, first - self.file_rows + count]])
            return self.recent.data[entries], self.recent.indices[entries]
        entries = slice(self.bounds[first], self.bounds[first + count])
        columns = self.columns[entries]
        if columns.view(f"u{columns.itemsize}").max(initial=0) >= self.recent.shape[1]:  # native code trusts them
            raise ModelError("the model is damaged: a row reaches past the last column")
        return self.values[entries], columns


class LayeredRows(sparse.csr_array):
    """To whoever asks for its entries it is an ordinary matrix, and is put together then. Picking rows needs none."""

    layers: Layers | None = None  # None in the copies that SciPy makes

    @classmethod
    def of(cls, layers: Layers) -> LayeredRows:
        rows = cls((len(layers.sources), layers.recent.shape[1]))
        del rows.data, rows.indices
        rows.layers, rows.indptr = layers, layers.bounds_of(layers.sources)
        return rows

    @cached_property
    def data(self) -> np.ndarray:
        return self._whole.data

    @cached_property
    def indices(self) -> np.ndarray:
        return self._whole.indices

    @cached_property
    def _whole(self) -> sparse.csr_array:
        assert self.layers is not None
        return self.layers.gathered(slice(None))

    def __getitem__(self, key: Any) -> Any:
        picks_rows = isinstance(key, slice) or (isinstance(key, list | np.ndarray) and np.ndim(key) == 1)
        return self.layers.gathered(key) if self.layers and picks_rows else super().__getitem__(key)


def layers_of(x: Any) -> Layers | None:
    return x.layers if isinstance(x, LayeredRows) else None


def with_rows(x: sparse.csr_array, rows: np.ndarray) -> sparse.csr_array:
    """As `x[rows]`, but what lies in a file stays there."""
    return LayeredRows.of(layers.taken(rows)) if (layers := layers_of(x)) else taken_rows(x, rows)
