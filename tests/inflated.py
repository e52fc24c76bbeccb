"""A PE or 64-bit ELF file with padding in it. The results are only for reading, and need not run."""

from __future__ import annotations

import struct

import lief

PLACES = ("overlay", "new section", "new code section", "before the code", "after the code")


def inflated(data: bytes, place: str, padding: bytes) -> bytes:
    """`padding` is whole pages long."""
    if place == "overlay":
        return data + padding
    return (_pe if data.startswith(b"MZ") else _elf)(data, place, padding)


def _pe(data: bytes, place: str, padding: bytes) -> bytes:
    binary, header = lief.PE.parse(data), int.from_bytes(data[0x3C:0x40], "little")
    table, sections = header + 24 + binary.header.sizeof_optional_header, list(binary.sections)
    copy, size = bytearray(data), len(padding)
    if place.startswith("new"):
        address, flags = binary.optional_header.sizeof_image, 0x60000020 if "code" in place else 0x40000040
        copy += bytes(-len(copy) % 512)
        struct.pack_into("<8s4I12xI", copy, table + 40 * len(sections), b".pad", size, address, size, len(copy), flags)
        struct.pack_into("<H", copy, header + 6, len(sections) + 1)
        struct.pack_into("<I", copy, header + 80, address + size)
        return b"".join([copy, padding])
    # In the file alone, so that no address moves.
    code = sections[0]
    cut = code.offset if place == "before the code" else code.offset + code.size
    for number, section in enumerate(sections):
        if section.offset >= cut:
            struct.pack_into("<I", copy, table + 40 * number + 20, section.offset + size)
    if place == "after the code":
        struct.pack_into("<I", copy, table + 16, code.size + size)
    return b"".join([copy[:cut], padding, copy[cut:]])


def _elf(data: bytes, place: str, padding: bytes) -> bytes:
    binary, copy, size = lief.ELF.parse(data), bytearray(data), len(padding)
    segments, table = list(binary.segments), binary.header.section_header_offset
    if place.startswith("new"):  # a segment, in the place of the one that describes the stack
        number = [segment.type for segment in segments].index(lief.ELF.Segment.TYPE.GNU_STACK)
        copy += bytes(-len(copy) % 4096)
        address, flags = binary.imagebase + binary.virtual_size + 0x10000 & ~0xFFF, 5 if "code" in place else 4
        struct.pack_into("<2I6Q", copy, 64 + 56 * number, 1, flags, len(copy), address, address, size, size, 4096)
        return b"".join([copy, padding])
    code = next(each for each in segments if each.type == lief.ELF.Segment.TYPE.LOAD and each.raw_flags & 1)
    cut = code.file_offset if place == "before the code" else code.file_offset + code.physical_size
    offsets = [40, *(64 + 56 * number + 8 for number in range(len(segments)))]
    for field in offsets + [table + 64 * number + 24 for number in range(len(binary.sections))]:
        if (offset := struct.unpack_from("<Q", copy, field)[0]) >= cut:
            struct.pack_into("<Q", copy, field, offset + size)
    return b"".join([copy[:cut], padding, copy[cut:]])
