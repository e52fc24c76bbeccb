"""Reading the layout of safetensors. Its library can neither leave arrays in the file, nor let anything follow them."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np

_KINDS = {"F": "f", "I": "i", "U": "u"}
_LENGTH_BYTES = 8
_LONGEST_HEADER = 100_000_000  # as in the library


class _Place(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    start: int

    @property
    def end(self) -> int:
        return self.start + self.dtype.itemsize * math.prod(self.shape)


@dataclass(frozen=True)
class Layout:
    """Whatever does not fit it raises a ValueError, a LookupError or a TypeError."""

    head: bytes  # all that stands before the arrays
    entries: dict[str, Any]
    metadata: dict[str, str]

    @classmethod
    def of(cls, file: BinaryIO) -> Layout:
        head = file.read(_LENGTH_BYTES)
        if (length := int.from_bytes(head, "little")) > _LONGEST_HEADER:
            raise ValueError("the header is too long")
        head += file.read(length)
        entries = dict(json.loads(head[_LENGTH_BYTES:]))
        return cls(head, entries, dict(entries.pop("__metadata__", None) or {}))

    @property
    def end(self) -> int:
        return max((place.end for place in self._places().values()), default=len(self.head))

    def viewed(self, content: Any) -> dict[str, np.ndarray]:
        """The arrays where they lie in the file's content, and in that order."""
        return {name: np.ndarray(each.shape, each.dtype, content, each.start) for name, each in self._places().items()}

    def copied(self, file: Any) -> dict[str, np.ndarray]:
        arrays = {}
        for name, (dtype, shape, start) in self._places().items():
            arrays[name] = np.empty(shape, dtype)
            file.seek(start)
            file.readinto(arrays[name].reshape(-1).view(np.uint8))
        return arrays

    def _places(self) -> dict[str, _Place]:
        """The arrays follow one another without gaps."""
        places, end = {}, len(self.head)
        for name, entry in sorted(self.entries.items(), key=lambda item: item[1]["data_offsets"]):
            kind = entry["dtype"]
            dtype = np.dtype(bool if kind == "BOOL" else f"<{_KINDS[kind[0]]}{int(kind[1:]) // 8}")
            place = places[name] = _Place(dtype, tuple(entry["shape"]), end)
            if [len(self.head) + offset for offset in entry["data_offsets"]] != [place.start, place.end]:
                raise ValueError(f"the array {name} is out of place")
            end = place.end
        return places
