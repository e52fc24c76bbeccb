"""Samples put aside while their labels are sorted out, so that only the chosen ones have to fit in memory."""

from __future__ import annotations

import mmap
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import accumulate
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np

from kinsift._util import large_arrays
from kinsift.inputs.merging import stack_samples
from kinsift.samples import Batch, take_rows

_ALIGNMENT = 16


class _Part(NamedTuple):
    offset: int
    sizes: tuple[int, ...]  # of the pickle, and of each array that follows it


class Spool:
    """Each sample is exchanged for its number."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._parts: list[_Part] = []
        self._bounds = [0]
        self._size = 0

    def put(self, batch: Batch) -> Batch:
        """The batch with numbers in place of its samples."""
        if not batch.origins:
            return batch
        arrays: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(batch.samples, pickle.HIGHEST_PROTOCOL, buffer_callback=arrays.append)
        contents = [memoryview(pickled), *(array.raw() for array in arrays)]
        self._parts.append(_Part(self._size, tuple(map(len, contents))))
        with large_arrays.needing_room():
            self._file.seek(self._size)
            for content in contents:
                self._size += self._file.write(content) + self._file.write(bytes(-len(content) % _ALIGNMENT))
            self._file.flush()
        self._bounds.append(self._bounds[-1] + len(batch.origins))
        return replace(batch, samples=np.arange(*self._bounds[-2:]))

    def parts(self, numbers: np.ndarray) -> Iterator[Any]:
        """The samples with these ascending numbers, a part at a time."""
        return self._samples(numbers, self._read)

    def _samples(self, numbers: np.ndarray, read: Callable[[int, int], Any]) -> Iterator[Any]:
        cuts = np.searchsorted(numbers, self._bounds)
        for part in np.flatnonzero(np.diff(cuts)).tolist():
            offset, sizes = self._parts[part]
            starts = accumulate((size + -size % _ALIGNMENT for size in sizes), initial=offset)
            pickled, *arrays = map(read, starts, sizes)
            samples, rows = pickle.loads(pickled, buffers=arrays), numbers[cuts[part] : cuts[part + 1]]
            is_whole = len(rows) == self._bounds[part + 1] - self._bounds[part]
            yield samples if is_whole else take_rows(samples, rows - self._bounds[part])

    def _read(self, start: int, size: int) -> bytearray:
        self._file.seek(start)
        return bytearray(self._file.read(size))

    def restored(self, numbered: Batch) -> Batch:
        """A batch of numbers, with its samples back in their place. Many programs' arrays stay in the file."""
        read: Callable[[int, int], Any] = self._read
        if numbered.kind == "program" and self._size > large_arrays.MOST_BYTES_IN_MEMORY:
            memory = np.frombuffer(mmap.mmap(self._file.fileno(), self._size), np.uint8)
            read = lambda start, size: memory[start : start + size]  # noqa: E731
        return replace(numbered, samples=stack_samples(list(self._samples(numbered.samples, read))))


@contextmanager
def empty_spool() -> Iterator[Spool]:
    """Past a size it moves to a file without a name, which no one else can open and which goes with the process."""
    file = SpooledTemporaryFile(large_arrays.MOST_BYTES_IN_MEMORY)  # noqa: SIM115 - closed below, quietly
    try:
        yield Spool(file)
    finally:
        with suppress(OSError):
            file.close()
