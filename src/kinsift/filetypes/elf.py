"""The headers of an ELF file."""

from __future__ import annotations

import struct
from functools import cached_property
from typing import NamedTuple

from kinsift.filetypes.layout import MOST_ENTRIES, Bytes, Layout, check_entries, file_part

RELOCATABLE, EXECUTABLE, SHARED = 1, 2, 3
LOAD, _DYNAMIC, _INTERPRETER = 1, 2, 3
_STRING_TABLE, NO_BITS = 3, 8
_SEGMENT_BYTES = {"I": 32, "Q": 56}
_SECTION_BYTES = {"I": 40, "Q": 64}


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int
    memory_size: int
    alignment: int

    @property
    def end(self) -> int:
        return self.offset + self.size

    @property
    def executable(self) -> bool:
        return bool(self.flags & 1)

    @property
    def writable(self) -> bool:
        return bool(self.flags & 2)


class Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class ElfHeaders:
    """`order` and `word` are the characters by which `struct` knows the byte order and an address."""

    def __init__(self, data: Bytes) -> None:
        file_part(data, 0, 64)
        self._data = data
        self.order, self.word = _order_and_word(data)
        fields = struct.unpack_from(f"{self.order}16xHH4x3{self.word}6x5H", data)
        self.type, self.machine, self.entry, self._segment_table, self._section_table = fields[:5]
        self.segment_bytes, self.segment_count, self._section_bytes, self.section_count, self._names = fields[5:]
        self._segment_format = self.order + ("2I2Q8x3Q" if self.word == "Q" else "3I4x4I")
        self._section_format = f"{self.order}2I4{self.word}2I2{self.word}"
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
        rows = struct.iter_unpack(self._segment_format, table)
        if self.word == "Q":
            return list(map(Segment._make, rows))
        return [Segment._make((kind, flags, *place, alignment)) for kind, *place, flags, alignment in rows]

    @cached_property
    def loads(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.kind == LOAD]

    @cached_property
    def dynamic(self) -> Segment | None:
        return next((segment for segment in reversed(self.segments) if segment.kind == _DYNAMIC), None)

    @cached_property
    def sections(self) -> list[Section]:
        """None of them if their table is not there."""
        if self._section_bytes != _SECTION_BYTES[self.word] or self.sections_end > len(self._data):
            return []
        places = range(self._section_table, self.sections_end, self._section_bytes)[:MOST_ENTRIES]
        return [Section._make(struct.unpack_from(self._section_format, self._data, place)) for place in places]

    @property
    def has_section_names(self) -> bool:
        return self._names < len(self.sections) and self.sections[self._names].kind == _STRING_TABLE

    def append_tables(self, content: bytearray, segments: list[Segment], sections: list[Section]) -> None:
        """Give a copy of the file these tables, and a header that says what Linux takes this one to say."""
        content += bytes(-len(content) % 8)
        segment_table = len(content)
        for kind, flags, *place, alignment in segments:
            fields = (kind, flags, *place) if self.word == "Q" else (kind, *place, flags)
            content += struct.pack(self._segment_format, *fields, alignment)
        section_table = len(content) if sections else 0
        content += b"".join(struct.pack(self._section_format, *section) for section in sections)
        content[4:7] = self.identification
        tables = 24 + struct.calcsize(self.word)
        struct.pack_into(f"{self.order}2{self.word}", content, tables, segment_table, section_table)
        sizes = tables + 2 * struct.calcsize(self.word) + 4
        counts = _SEGMENT_BYTES[self.word], len(segments), _SECTION_BYTES[self.word], len(sections)
        struct.pack_into(f"{self.order}6H", content, sizes, sizes + 12, *counts, self._names if sections else 0)

    def dynamic_size(self, offset: int) -> int:
        """Of the dynamic table there: the stated size, if that holds its empty last entry."""
        entry = struct.Struct(f"{self.order}2{self.word}")
        table = memoryview(self._data)[offset:][: entry.size * MOST_ENTRIES]
        tags = [tag for tag, _ in entry.iter_unpack(table[: len(table) // entry.size * entry.size])]
        size = entry.size * (tags.index(0) + 1 if 0 in tags else len(tags))
        return self.dynamic.size if self.dynamic and size <= self.dynamic.size <= len(table) else size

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
        stored = (section for section in headers.sections if section.kind != NO_BITS)
        ends += [
            headers.sections_end,
            *(each.offset + each.size for each in stored if each.offset + each.size <= len(view)),
        ]
    code_bytes = sum(load.size for load in headers.loads if load.executable)
    is_library = headers.type == SHARED and all(segment.kind != _INTERPRETER for segment in headers.segments)
    return Layout("elf", max(ends), code_bytes, is_library)
