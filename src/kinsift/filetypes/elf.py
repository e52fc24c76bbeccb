"""The headers of an ELF file."""

from __future__ import annotations

import struct
from functools import cached_property
from typing import NamedTuple

from kinsift.filetypes.layout import MOST_ENTRIES, Bytes, Layout, check_entries, file_part

RELOCATABLE, EXECUTABLE, SHARED = 1, 2, 3
_LOAD, _DYNAMIC, _INTERPRETER = 1, 2, 3
_STRING_TABLE, _NO_BITS = 3, 8
_SEGMENT_BYTES = {"I": 32, "Q": 56}
_SECTION_BYTES = {"I": 40, "Q": 64}


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size

    @property
    def executable(self) -> bool:
        return bool(self.flags & 1)

    @property
    def writable(self) -> bool:
        return bool(self.flags & 2)


class ElfHeaders:
    """`order` and `word` are the characters by which `struct` knows the byte order and an address."""

    def __init__(self, data: Bytes) -> None:
        file_part(data, 0, 64)
        self._data = data
        self.order, self.word = _order_and_word(data)
        fields = struct.unpack_from(f"{self.order}16xHH4x3{self.word}6x5H", data)
        self.type, self.machine, self.entry, self._segment_table, self._section_table = fields[:5]
        self.segment_bytes, self.segment_count, self._section_bytes, self.section_count, self._names = fields[5:]
        self.size = self._segment_table + self.segment_count * self.segment_bytes
        self.sections_end = self._section_table + self.section_count * self._section_bytes

    @property
    def identification(self) -> bytes:
        """What the fifth to the seventh byte should say."""
        return bytes([2 if self.word == "Q" else 1, 2 if self.order == ">" else 1, 1])

    @property
    def is_loadable(self) -> bool:
        return self.type in (EXECUTABLE, SHARED) and self.segment_bytes == _SEGMENT_BYTES[self.word]

    @cached_property
    def segments(self) -> list[Segment]:
        check_entries(self.segment_count, "segments")
        table = file_part(self._data, self._segment_table, self.segment_count * _SEGMENT_BYTES[self.word])
        if self.word == "Q":
            return list(map(Segment._make, struct.iter_unpack(f"{self.order}2I2Q8xQ16x", table)))
        rows = struct.iter_unpack(f"{self.order}3I4xI4xI4x", table)
        return [Segment(kind, flags, offset, address, size) for kind, offset, address, size, flags in rows]

    @cached_property
    def loads(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.kind == _LOAD]

    @cached_property
    def dynamic(self) -> Segment | None:
        return next((segment for segment in reversed(self.segments) if segment.kind == _DYNAMIC), None)

    @cached_property
    def sections(self) -> list[tuple[int, int, int]]:
        """The kind, offset and size of each. None of them if their table is not there."""
        if self._section_bytes != _SECTION_BYTES[self.word] or self.sections_end > len(self._data):
            return []
        places = range(self._section_table, self.sections_end, self._section_bytes)[:MOST_ENTRIES]
        rows = (struct.unpack_from(f"{self.order}4xI4{self.word}", self._data, place) for place in places)
        return [(kind, offset, size) for kind, _, _, offset, size in rows]

    @property
    def has_section_names(self) -> bool:
        return self._names < len(self.sections) and self.sections[self._names][0] == _STRING_TABLE

    def offset_of(self, address: int) -> int | None:
        inside = (load for load in self.loads if 0 <= address - load.address < load.size)
        return next((load.offset + address - load.address for load in inside), None)


def _order_and_word(data: Bytes) -> tuple[str, str]:
    """Linux ignores the bytes that state them, so the rest of the header has the last word."""
    stated_word = "Q" if data[4] == 2 else "I"
    for order in "<>":
        kind, narrow_entry, wide_entry = struct.unpack_from(f"{order}16xH24xH10xH", data)
        fitting = [word for word, size in (("I", narrow_entry), ("Q", wide_entry)) if size == _SEGMENT_BYTES[word]]
        if kind in (EXECUTABLE, SHARED) and fitting:
            return order, stated_word if stated_word in fitting else fitting[0]
    return ">" if data[5] == 2 else "<", stated_word


def elf_layout(view: memoryview) -> Layout | None:
    headers = ElfHeaders(view)
    if not (headers.is_loadable and headers.loads):
        return None
    ends = [headers.size, *(segment.end for segment in headers.segments if segment.size)]
    if headers.sections:
        ends += [headers.sections_end, *(offset + size for kind, offset, size in headers.sections if kind != _NO_BITS)]
    code_bytes = sum(load.size for load in headers.loads if load.executable)
    is_library = headers.type == SHARED and all(segment.kind != _INTERPRETER for segment in headers.segments)
    return Layout("elf", max(ends), code_bytes, is_library)
