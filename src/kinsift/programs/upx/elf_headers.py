"""The few fields of an ELF file's headers that unpacking needs."""

from __future__ import annotations

import struct
from typing import NamedTuple

from kinsift.programs.program import check_limit

_LOAD, _DYNAMIC, _WRITABLE = 1, 2, 2
_MOST_SEGMENTS = 256


class Segment(NamedTuple):
    offset: int
    address: int
    size: int
    writable: bool

    @property
    def end(self) -> int:
        return self.offset + self.size


class ElfHeaders:
    """Width and byte order come from the fields that Linux reads; it ignores those in the identification."""

    def __init__(self, data: bytes | bytearray) -> None:
        self.order = ">" if data[16] == 0 else "<"  # the type is a small number
        narrow = struct.unpack_from(f"{self.order}H", data, 54)[0] != 56  # the size of a wide program header
        self.word = "I" if narrow else "Q"
        fields = struct.unpack_from(f"{self.order}16xHH4x3{self.word}6x4H", data)
        self.type, self.machine, self.entry, table, sections, entry_size, count, section_size, self.section_count = (
            fields
        )
        check_limit(count, _MOST_SEGMENTS, "segments")
        self.size = table + count * entry_size
        self.sections_end = sections + self.section_count * section_size
        self.loads: list[Segment] = []
        self.dynamic: Segment | None = None
        for position in (table + number * entry_size for number in range(count)):
            if narrow:
                kind, offset, address, size, flags = struct.unpack_from(f"{self.order}3I4xI4xI", data, position)
            else:
                kind, flags, offset, address, size = struct.unpack_from(f"{self.order}2I2Q8xQ", data, position)
            segment = Segment(offset, address, size, bool(flags & _WRITABLE))
            if kind == _LOAD:
                self.loads.append(segment)
            elif kind == _DYNAMIC:
                self.dynamic = segment

    def offset_of(self, address: int) -> int | None:
        inside = (load for load in self.loads if 0 <= address - load.address < load.size)
        return next((load.offset + address - load.address for load in inside), None)
