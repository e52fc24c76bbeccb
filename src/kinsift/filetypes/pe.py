"""The headers of a PE file."""

from __future__ import annotations

import struct
from typing import NamedTuple

from kinsift.filetypes.layout import Bytes, DamagedFile, Layout, check_entries, file_part

EXPORTS, IMPORTS, RESOURCES, EXCEPTIONS, CERTIFICATES, RELOCATIONS, DEBUG = range(7)
TLS, BOUND_IMPORTS, ADDRESS_TABLE, DELAY_IMPORTS, CLR = 9, 11, 12, 13, 14
EXECUTABLE, WRITABLE, DISCARDABLE = 0x20000020, 0x80000000, 0x02000000
NARROW_MAGIC, WIDE_MAGIC = 0x10B, 0x20B
SECTION_BYTES = 40
_DLL = 0x2000
_DIRECTORIES = 16
_COFF_SYMBOL_BYTES = 18
_PADDING_CHECKED = 1 << 16


class Section(NamedTuple):
    name: bytes
    size: int
    address: int
    stored_size: int
    offset: int
    flags: int


class PeHeaders:
    def __init__(self, data: Bytes, start: int | None = None) -> None:
        """`start` is the place of the signature "PE", if no DOS header points to it."""
        self.start = start = int.from_bytes(data[0x3C:0x40], "little") if start is None else start
        if start < 0 or len(data) < max(0x40, start + 24):
            raise DamagedFile("cut short, or not a program: it ends before its PE header")
        if data[start : start + 4] != b"PE\0\0":
            raise DamagedFile("not a program that can be read: an MZ file without a PE header")
        coff = struct.unpack_from("<HH4xIIHH", data, start + 4)
        self.machine, count, self.symbols, self.symbol_count, optional_size, flags = coff
        check_entries(count, "sections")
        self.is_library = bool(flags & _DLL)
        self.section_table = start + 24 + optional_size
        self.end = self.section_table + SECTION_BYTES * count
        file_part(data, start, self.end - start)
        self.sections = list(map(Section._make, struct.iter_unpack("<8s4I12xI", data[self.section_table : self.end])))

        optional = bytes(data[start + 24 : start + 24 + 240]).ljust(240, b"\0")
        self.magic, self.code_size, self.entry, self.code_address = struct.unpack_from("<H2xI8xII", optional)
        self.word = 8 if self.magic == WIDE_MAGIC else 4
        self.base, self.image_size = struct.unpack_from("<24xQ24xI" if self.word == 8 else "<28xI24xI", optional)
        self.directories_start = 104 + 4 * self.word  # from the signature
        self.directories = list(struct.iter_unpack("<II", optional[self.directories_start - 24 :][: 8 * _DIRECTORIES]))

    @property
    def stored_sections(self) -> list[Section]:
        return [section for section in self.sections if section.stored_size and section.offset]

    def section_of(self, address: int) -> Section | None:
        inside = (each for each in self.sections if 0 <= address - each.address < max(each.size, each.stored_size))
        return next(inside, None)

    def offset_of(self, address: int) -> int:
        if (section := self.section_of(address)) is None:
            raise DamagedFile("damaged: an address is in no section")
        return section.offset + address - section.address

    def is_mapped(self, data: Bytes) -> bool:
        """In a dump of the loaded program, the place where the file has its first section is padding."""
        offset, address = min(((section.offset, section.address) for section in self.stored_sections), default=(0, 0))
        return offset < address < len(data) and not bytes(data[offset:address][:_PADDING_CHECKED]).strip(b"\0")


def pe_layout(view: memoryview) -> Layout | None:
    headers = PeHeaders(view)
    stored = headers.stored_sections
    if headers.magic not in (NARROW_MAGIC, WIDE_MAGIC) or not stored:
        return None
    end = max(section.offset + section.stored_size for section in stored)
    if headers.is_mapped(view):
        end = max(end, min(headers.image_size, len(view)))
    names = headers.symbols + _COFF_SYMBOL_BYTES * headers.symbol_count
    if headers.symbols and names + 4 <= len(view):
        end = max(end, names + struct.unpack_from("<I", view, names)[0])
    signature, signature_size = headers.directories[CERTIFICATES]
    is_signed = end <= signature < signature + signature_size <= len(view)
    return Layout(
        "pe",
        end,
        sum(section.stored_size for section in headers.sections if section.flags & EXECUTABLE),
        is_library=headers.is_library,
        is_managed=bool(headers.directories[CLR][0]),
        sections=tuple((section.offset, section.stored_size, section.address) for section in stored),
        certificates=range(signature, signature + signature_size) if is_signed else range(0),
    )
