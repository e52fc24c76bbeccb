"""The few fields of a PE file's headers that unpacking needs."""

from __future__ import annotations

import struct
from typing import NamedTuple

from kinsift.programs.program import UnreadableProgram, check_limit

EXPORTS, IMPORTS, RESOURCES, _, SECURITY, RELOCATIONS, DEBUG = range(7)
BOUND_IMPORTS = 11
_MOST_SECTIONS = 96


class Section(NamedTuple):
    name: bytes
    size: int
    address: int
    stored_size: int
    offset: int
    flags: int


class PeHeaders:
    def __init__(self, data: bytes | bytearray, start: int | None = None) -> None:
        """`start` is the place of the signature "PE", if no DOS header points to it."""
        self.start = start = struct.unpack_from("<I", data, 0x3C)[0] if start is None else start
        signature, count, optional_size, magic = struct.unpack_from("<4s2xH12xH2xH", data, start)
        if signature != b"PE\0\0":
            raise UnreadableProgram("no PE header")
        check_limit(count, _MOST_SECTIONS, "sections")
        self.word = 8 if magic == 0x20B else 4
        self.code_size, self.entry, self.code_address = struct.unpack_from("<I8xII", data, start + 28)
        (self.base,) = struct.unpack_from("<Q" if self.word == 8 else "<4xI", data, start + 48)
        self.directories_start = 104 + 4 * self.word  # from the signature
        directories = start + self.directories_start
        self.directories = list(struct.iter_unpack("<II", data[directories : directories + 128]))
        table = start + 24 + optional_size
        self.end = table + 40 * count
        self.sections = [Section(*struct.unpack_from("<8s4I12xI", data, at)) for at in range(table, self.end, 40)]

    def section_of(self, address: int) -> Section | None:
        inside = (each for each in self.sections if 0 <= address - each.address < max(each.size, each.stored_size))
        return next(inside, None)

    def offset_of(self, address: int) -> int:
        if (section := self.section_of(address)) is None:
            raise UnreadableProgram("damaged: an address is in no section")
        return section.offset + address - section.address
