"""Samples put aside while their labels are sorted out, so that only the chosen ones have to fit in memory."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, Any

import numpy as np

from kinsift.errors import InputError
from kinsift.inputs.merging import stack_samples
from kinsift.samples import Batch, take_rows

_MEMORY_BYTES = 128 << 20


class Spool:
    """Each sample is exchanged for its number."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets: list[int] = []
        self._bounds = [0]

    def put(self, batch: Batch) -> Batch:
        """The batch with numbers in place of its samples."""
        if not batch.origins:
            return batch
        self._offsets.append(self._file.tell())
        try:
            pickle.dump(batch.samples, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"samples cannot wait in {gettempdir()} ({error.strerror}): set TMPDIR to a folder with room for them"
            ) from error
        self._bounds.append(self._bounds[-1] + len(batch.origins))
        return replace(batch, samples=np.arange(*self._bounds[-2:]))

    def parts(self, numbers: np.ndarray) -> Iterator[Any]:
        """The samples with these ascending numbers, a part at a time."""
        cuts = np.searchsorted(numbers, self._bounds)
        for part in np.flatnonzero(np.diff(cuts)).tolist():
            self._file.seek(self._offsets[part])
            samples, rows = pickle.load(self._file), numbers[cuts[part] : cuts[part + 1]] - self._bounds[part]
            yield samples if len(rows) == self._bounds[part + 1] - self._bounds[part] else take_rows(samples, rows)

    def restored(self, numbered: Batch) -> Batch:
        """A batch of numbers, with its samples back in their place."""
        return replace(numbered, samples=stack_samples(list(self.parts(numbered.samples))))


@contextmanager
def empty_spool() -> Iterator[Spool]:
    """Past a size it moves to a file without a name, which no one else can open and which goes with the process."""
    file = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115 - closing a full disk's file would hide the first error
    try:
        yield Spool(file)
    finally:
        with suppress(OSError):
            file.close()
