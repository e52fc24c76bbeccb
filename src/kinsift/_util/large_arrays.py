"""Arrays that may outgrow memory. A large one lies in a file without a name, of which the system caches what it can."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile, TemporaryFile, gettempdir
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from kinsift._util.arrays import spread
from kinsift.errors import InputError

if TYPE_CHECKING:
    from scipy import sparse

MOST_BYTES_IN_MEMORY = 128 << 20
_ENTRIES_AT_ONCE = 1 << 21


@contextmanager
def needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"samples cannot wait in {gettempdir()} ({error.strerror}): set TMPDIR to a folder with room for them"
        ) from error


def large_array(count: int, dtype: DTypeLike) -> np.ndarray:
    """As `np.empty`."""
    size = count * np.dtype(dtype).itemsize
    if size <= MOST_BYTES_IN_MEMORY:
        return np.empty(count, dtype)
    with needing_room(), TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # or else a full disk would end the process at some later write
            os.posix_fallocate(file.fileno(), 0, size)
        file.truncate(size)
        return np.frombuffer(mmap.mmap(file.fileno(), size), dtype)


def concatenated(parts: Sequence[np.ndarray]) -> np.ndarray:
    dtype = np.result_type(*{part.dtype for part in parts})
    return np.concatenate(parts, out=large_array(sum(map(len, parts)), dtype))


class GrowingArray:
    """For parts whose total size is not known beforehand."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = dtype
        self._file = SpooledTemporaryFile(MOST_BYTES_IN_MEMORY)  # noqa: SIM115 - `finished` closes it

    def append(self, part: np.ndarray) -> None:
        with needing_room():
            self._file.write(np.ascontiguousarray(part, self._dtype).data)
            self._file.flush()

    def finished(self) -> np.ndarray:
        with self._file as file:
            size = file.tell()
            file.seek(0)
            content = mmap.mmap(file.fileno(), size) if size > MOST_BYTES_IN_MEMORY else bytearray(file.read())
        return np.frombuffer(content, self._dtype)


def stacked_rows(parts: Sequence[sparse.csr_array]) -> sparse.csr_array:
    bounds = np.append(0, np.cumsum(np.concatenate([np.diff(part.indptr) for part in parts]), dtype=np.int64))
    values, columns = concatenated([part.data for part in parts]), concatenated([part.indices for part in parts])
    return _rows(values, columns, bounds, parts[0].shape[1])


def taken_rows(x: sparse.csr_array, rows: np.ndarray) -> sparse.csr_array:
    """As `x[rows]`."""
    starts, sizes = x.indptr[rows].astype(np.int64), np.diff(x.indptr)[rows].astype(np.int64)
    bounds = np.append(0, np.cumsum(sizes))
    values, columns = large_array(bounds[-1], x.data.dtype), large_array(bounds[-1], x.indices.dtype)
    for part in in_parts(bounds):
        entries, places = spread(starts[part], sizes[part]), slice(bounds[part.start], bounds[part.stop])
        values[places], columns[places] = x.data[entries], x.indices[entries]
    return _rows(values, columns, bounds, x.shape[1])


def in_parts(bounds: np.ndarray) -> Iterator[slice]:
    """Runs of the rows with these bounds, each of a few million entries."""
    cuts = np.unique([0, *bounds.searchsorted(np.arange(0, bounds[-1], _ENTRIES_AT_ONCE)), len(bounds) - 1])
    return map(slice, cuts[:-1].tolist(), cuts[1:].tolist())


def _rows(values: np.ndarray, columns: np.ndarray, bounds: np.ndarray, width: int) -> sparse.csr_array:
    from scipy import sparse

    if bounds[-1] <= np.iinfo(columns.dtype).max:  # SciPy would widen the columns to match the bounds
        bounds = bounds.astype(columns.dtype)
    return sparse.csr_array((values, columns, bounds), shape=(len(bounds) - 1, width))
