"""A long array in a file, of which a command reads little. Each block is checked when it is first read."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import xxhash

from kinsift.errors import ModelError

BLOCK_BYTES = 1 << 14  # saved models depend on it


def block_sums(values: np.ndarray) -> np.ndarray:
    content = values.view(np.uint8).data
    blocks = (content[start : start + BLOCK_BYTES] for start in range(0, len(content), BLOCK_BYTES))
    return np.fromiter(map(xxhash.xxh3_64_intdigest, blocks), np.uint64)


class CheckedArray:
    """As much of a one-dimensional array as a search needs. `np.asarray` checks and gives the whole."""

    def __init__(self, values: np.ndarray, sums: np.ndarray, file_name: str) -> None:
        self.dtype, self.shape, self.sums = values.dtype, values.shape, sums
        self._values, self._file_name = values, file_name
        self._per_block = BLOCK_BYTES // values.itemsize
        self._is_checked = np.zeros(-(-len(values) // self._per_block), bool)
        if values.ndim != 1 or sums.shape != self._is_checked.shape:
            raise self._damage()

    def __len__(self) -> int:
        return len(self._values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self[:], dtype, copy=copy)

    def __getitem__(self, places: slice | np.ndarray) -> np.ndarray:
        found = self._values[places]
        if isinstance(places, slice):
            start, end, _ = places.indices(len(self))
            self._check(np.arange(start // self._per_block, -(-end // self._per_block)))
        else:
            self._check_places(places)
        return found

    def searchsorted(self, values: np.ndarray) -> np.ndarray:
        """Whatever a bisection has met on its way, it is right if the two entries between which it ends are."""
        places = self._values.searchsorted(values)
        self._check_places(np.concatenate([places[places > 0] - 1, places[places < len(self)]]))
        return places

    def _check_places(self, places: np.ndarray) -> None:
        self._check(np.where(places < 0, places + len(self), places) // self._per_block)

    def _check(self, blocks: np.ndarray) -> None:
        unchecked = blocks[~self._is_checked[blocks]]
        if not len(unchecked):
            return
        unchecked, content = np.unique(unchecked), self._values.view(np.uint8).data
        starts = (BLOCK_BYTES * unchecked.astype(np.int64)).tolist()
        sums = [xxhash.xxh3_64_intdigest(content[start : start + BLOCK_BYTES]) for start in starts]
        if sums != self.sums[unchecked].tolist():
            raise self._damage()
        self._is_checked[unchecked] = True

    def _damage(self) -> ModelError:
        return ModelError(f"{self._file_name} is damaged: its checksum does not match")


LongArray: TypeAlias = np.ndarray | CheckedArray
