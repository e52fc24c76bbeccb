"""The tables of one DEX file (Android's "Dalvik executable format")."""

from __future__ import annotations

import struct
from functools import cache

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import spread
from kinsift.filetypes.layout import file_part
from kinsift.programs.program import MAX_FUNCTIONS, UnreadableProgram, check_limit

_HEADER_SIZE = 0x70
_LONGEST_TEXT = 4096
_MOST_PARAMETERS = 255


class DexFile:
    def __init__(self, data: bytes) -> None:
        size, _, byte_order = struct.unpack_from("<III", file_part(data, 0, _HEADER_SIZE), 0x20)
        if not data.startswith(b"dex\n") or byte_order != 0x12345678:
            raise UnreadableProgram("damaged: not a little-endian DEX file")
        file_part(data, 0, size)
        self.data = data
        self.units = np.frombuffer(data, "<u2", len(data) // 2)
        self._strings = self._table(0x38, "<u4", 1)[:, 0]
        self._types = self._table(0x40, "<u4", 1)[:, 0]
        self._prototypes = self._table(0x48, "<u4", 3)
        self._methods = self._table(0x58, "<u2", 4)
        self._classes = self._table(0x60, "<u4", 8)
        self.string, self.type, self._prototype = cache(self._string), cache(self._type), cache(self._read_prototype)

    def _table(self, header_offset: int, kind: str, width: int) -> NDArray[np.int64]:
        count, offset = struct.unpack_from("<II", self.data, header_offset)
        content = file_part(self.data, offset, count * width * np.dtype(kind).itemsize)
        return np.frombuffer(content, kind).reshape(-1, width).astype(np.int64)

    def _string(self, index: int) -> str:
        position = self._strings.item(index)
        for _ in range(5):  # its length in characters
            position += 1
            if self.data[position - 1] < 0x80:
                break
        end = self.data.find(0, position, position + _LONGEST_TEXT)
        return self.data[position : end if end >= 0 else position + _LONGEST_TEXT].decode(errors="replace")

    def _type(self, index: int) -> str:
        return self.string(self._types.item(index))

    def _read_prototype(self, index: int) -> str:
        _, result, offset = self._prototypes[index].tolist()
        count = min(self.units.item(offset // 2), _MOST_PARAMETERS) if offset else 0
        parameters = "".join(map(self.type, self.units[offset // 2 + 2 :][:count].tolist()))
        return f"({parameters[:_LONGEST_TEXT]}){self.type(result)}"

    def methods(self, indices: NDArray) -> list[tuple[str, str]]:
        """Each method's class, and its name with its prototype."""
        return [
            (self.type(owner), self.string(low | high << 16) + self._prototype(prototype))
            for owner, prototype, low, high in self._methods[indices].tolist()
        ]

    def parents(self) -> dict[str, str]:
        """The superclass of each class that the file defines."""
        rows = self._classes[:, [0, 2]].tolist()
        return {self.type(own): self.type(parent) for own, parent in rows if parent < len(self._types)}

    def bodies(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """For the methods with code, by index: that index, and the first and last + 1 unit of the code."""
        offsets = np.unique(self._classes[:, 6])
        offsets = offsets[offsets > 0]
        if not len(offsets):
            return offsets, offsets, offsets
        # Class data is nothing but LEB128 numbers, so the n-th number ends at the n-th byte below 0x80.
        stream = np.frombuffer(self.data, np.uint8)[offsets[0] :]
        ends = np.r_[-1, np.flatnonzero(stream < 0x80)]

        def numbers(index: NDArray) -> NDArray[np.int64]:
            first, last = ends[index] + 1, ends[index + 1]
            return sum(
                (stream[np.minimum(first + n, last)] & 0x7F).astype(np.int64) * (first + n <= last) << 7 * n
                for n in range(5)
            )  # type: ignore[return-value]

        head = np.searchsorted(ends, offsets - offsets[0]) - 1
        static, instance, direct, virtual = (numbers(head + field) for field in range(4))
        check_limit(int((direct + virtual).sum()), MAX_FUNCTIONS, "functions")
        first = head + 4 + 2 * (static + instance)
        lists, counts = np.r_[first, first + 3 * direct], np.r_[direct, virtual]
        step = spread(np.zeros_like(counts), counts)
        entries = np.repeat(lists, counts) + 3 * step
        # Within a list, each index is given as its distance from the one before.
        total = np.cumsum(numbers(entries))
        index, code = total - np.r_[0, total][np.arange(len(step)) - step], numbers(entries + 2) // 2
        index, rows = np.unique(index[code > 0], return_index=True)
        code = code[code > 0][rows]
        length = self.units[code + 6] | self.units[code + 7].astype(np.int64) << 16
        return index, code + 8, code + 8 + length
