"""The headers of a PE file."""

from __future__ import annotations

import struct
from functools import cached_property
from typing import NamedTuple

from kinsift.filetypes.layout import Bytes, DamagedFile, Layout, check_entries, file_part

EXPORTS, IMPORTS, RESOURCES, EXCEPTIONS, CERTIFICATES, RELOCATIONS, DEBUG = range(7)
TLS, BOUND_IMPORTS, ADDRESS_TABLE, DELAY_IMPORTS, CLR = 9, 11, 12, 13, 14
EXECUTABLE, WRITABLE, DISCARDABLE = 0x20000020, 0x80000000, 0x02000000
NARROW_MAGIC, WIDE_MAGIC = 0x10B, 0x20B
SECTION_BYTES = 40
SECTOR, PAGE = 512, 4096
_DLL = 0x2000
_COFF_SYMBOL_BYTES = 18
_PADDING_CHECKED = 1 << 16


def rounded_up(number: int, unit: int) -> int:
    return number + -number % unit


class Section(NamedTuple):
    name: bytes
    size: int
    address: int
    stored_size: int
    offset: int
    flags: int


class PeHeaders:
    """The fields as Windows takes them: a section's `offset` and `stored_size` say what is really read."""

    def __init__(self, data: Bytes, start: int | None = None, *, has_signature: bool = True) -> None:
        """`start` is the place of the signature "PE", if no DOS header points to it."""
        self.start = start = int.from_bytes(data[0x3C:0x40], "little") if start is None else start
        if start < 0 or len(data) < max(0x40, start + 24):
            raise DamagedFile("cut short, or not a program: it ends before its PE header")
        if has_signature and data[start : start + 4] != b"PE\0\0":
            raise DamagedFile("not a program that can be read: an MZ file without a PE header")
        coff = struct.unpack_from("<HH4xIIHH", data, start + 4)
        self.machine, count, self.symbols, self.symbol_count, optional_size, flags = coff
        self.is_library = bool(flags & _DLL)

        # The stated size only places the section table: the fields are read even where that lies over them.
        self.optional = optional = bytes(data[start + 24 : start + 24 + 240]).ljust(240, b"\0")
        self.magic, self.code_size, self.entry, self.code_address = struct.unpack_from("<H2xI8xII", optional)
        self.word = 8 if self.magic == WIDE_MAGIC else 4
        (self.base,) = struct.unpack_from("<24xQ" if self.word == 8 else "<28xI", optional)
        self.section_alignment, self.file_alignment, self.image_size = struct.unpack_from("<32xII16xI", optional)
        self.directories_start = 104 + 4 * self.word  # from the signature
        self.directory_count, *numbers = struct.unpack_from("<33I", optional, self.directories_start - 28)
        self.directories = list(zip(numbers[::2], numbers[1::2], strict=True))

        check_entries(count, "sections")
        self.section_table = start + 24 + optional_size
        self.end = self.section_table + SECTION_BYTES * count
        file_part(data, start, self.end - start)
        rows = struct.iter_unpack("<8s4I12xI", data[self.section_table : self.end])
        self.sections = [self._rounded(Section(*row)) for row in rows]

    @property
    def is_flat(self) -> bool:
        """With an alignment under a page, the file is mapped as it is, whatever its sections say."""
        return 0 < self.section_alignment < PAGE

    @property
    def is_sound(self) -> bool:
        """Whether enough is left of them to load the program."""
        has_content = self.is_flat or any(section.address and section.stored_size for section in self.sections)
        return self.magic in (NARROW_MAGIC, WIDE_MAGIC) and has_content

    def _rounded(self, section: Section) -> Section:
        if not (section.offset and section.stored_size):
            return section._replace(stored_size=0)
        if self.is_flat:
            return section
        offset = section.offset - section.offset % SECTOR
        most = rounded_up(min(section.stored_size, section.size or section.stored_size), PAGE)
        return section._replace(offset=offset, stored_size=min(section.offset + section.stored_size - offset, most))

    @cached_property
    def stored_sections(self) -> list[Section]:
        return [section for section in self.sections if section.stored_size]

    @property
    def long_names(self) -> int:
        """The offset of the names that fit neither a section header nor a symbol."""
        return self.symbols + _COFF_SYMBOL_BYTES * self.symbol_count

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


def pe_layout(view: memoryview, headers: PeHeaders | None = None) -> Layout | None:
    headers = headers or PeHeaders(view)
    stored = headers.stored_sections
    if not (headers.is_sound and stored):
        return None
    end = max(section.offset + section.stored_size for section in stored)
    if headers.is_mapped(view):
        end = max(end, min(headers.image_size, len(view)))
    names = headers.long_names
    if headers.symbols and names + 4 <= len(view):
        names_end = names + struct.unpack_from("<I", view, names)[0]
        end = max(end, names_end if names_end <= len(view) else 0)  # the loader ignores symbols, so they may be false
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
