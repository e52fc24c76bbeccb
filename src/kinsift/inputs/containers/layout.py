"""Where an executable ends, by its own headers. The readers' full parse would cost a hundred times as much."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from kinsift.inputs.containers.detection import executable_type

_MOST_ENTRIES = 256  # of a table of sections, segments or load commands
_PE_EXECUTABLE, _PE_DLL = 0x20000020, 0x2000
_PE_CERTIFICATES, _PE_CLR = 4, 14
_COFF_SYMBOL_BYTES = 18
_ELF_EXEC, _ELF_DYN, _PT_LOAD, _PT_INTERP, _SHT_NOBITS = 2, 3, 1, 3, 8
_MACHO_EXECUTE, _MACHO_SEGMENTS = 2, {0x1: "24x8xII4xI", 0x19: "24x16xQQ4xI"}


@dataclass(frozen=True)
class Layout:
    """Offsets count from the executable's first byte."""

    type: str
    end: int  # of all that its headers describe; an overlay starts here
    code_bytes: int
    is_library: bool = False
    is_managed: bool = False
    certificates: range = range(0)  # a PE's signature, which lies in its overlay
    sections: tuple[tuple[int, int, int], ...] = ()  # of a PE: offset, size and address
    slices: tuple[int, ...] = ()  # where the programs of a universal Mach-O file start

    @property
    def size(self) -> int:
        return max(self.end, self.certificates.stop)


def layout_of(data: bytes, start: int = 0) -> Layout | None:
    """None unless a sound header lies at `start`."""
    type = executable_type(data[start : start + 8])
    try:
        return _READERS[type](memoryview(data)[start:]) if type else None
    except (struct.error, OverflowError):
        return None


def _pe(view: memoryview) -> Layout | None:
    (header,) = struct.unpack_from("<I", view, 0x3C)
    magic, count, symbols, symbol_count, optional_size, flags = struct.unpack_from("<4s2xH4xIIHH", view, header)
    kind, image_size = struct.unpack_from("<H54xI", view, header + 24)
    if magic != b"PE\0\0" or kind not in (0x10B, 0x20B) or not 0 < count <= _MOST_ENTRIES:
        return None
    table = header + 24 + optional_size
    sections = [struct.unpack_from("<12xIII12xI", view, table + 40 * number) for number in range(count)]
    stored = [(offset, size, address) for address, size, offset, _ in sections if size and offset]
    if not stored:
        return None
    end = max(offset + size for offset, size, _ in stored)
    first_offset, _, first_address = min(stored)
    if first_offset < first_address < len(view) and not any(view[first_offset:first_address][:4096]):
        end = max(end, min(image_size, len(view)))  # a dump of the loaded program
    names = symbols + _COFF_SYMBOL_BYTES * symbol_count
    if symbols and names + 4 <= len(view):
        end = max(end, names + struct.unpack_from("<I", view, names)[0])
    directories = header + 24 + (96 if kind == 0x10B else 112)
    signature, signature_size = struct.unpack_from("<II", view, directories + 8 * _PE_CERTIFICATES)
    is_signed = end <= signature < signature + signature_size <= len(view)
    return Layout(
        "pe",
        end,
        sum(size for _, size, _, flags in sections if flags & _PE_EXECUTABLE),
        is_library=bool(flags & _PE_DLL),
        is_managed=any(struct.unpack_from("<I", view, directories + 8 * _PE_CLR)),
        sections=tuple(stored),
        certificates=range(signature, signature + signature_size) if is_signed else range(0),
    )


def _elf(view: memoryview) -> Layout | None:
    wide, order = (each == 2 for each in struct.unpack_from("4xBB", view))
    prefix, word = ">" if order else "<", "Q" if wide else "I"
    header = struct.unpack_from(f"{prefix}16xH2xI3{word}6x4H", view)
    kind, version, _, segments_at, sections_at, segment_size, segment_count, section_size, section_count = header
    if kind not in (_ELF_EXEC, _ELF_DYN) or version != 1 or segment_size != (56 if wide else 32):
        return None
    if not 0 < segment_count <= _MOST_ENTRIES:
        return None
    end, code_bytes, kinds = segments_at + segment_size * segment_count, 0, set()
    for place in range(segments_at, end, segment_size):
        if wide:
            segment_kind, flags, offset, size = struct.unpack_from(f"{prefix}IIQ16xQ", view, place)
        else:
            segment_kind, offset, size, flags = struct.unpack_from(f"{prefix}II8xI4xI", view, place)
        end = max(end, offset + size if size else 0)
        code_bytes += size if segment_kind == _PT_LOAD and flags & 1 else 0
        kinds.add(segment_kind)
    table_end = sections_at + section_size * section_count
    if section_size == (64 if wide else 40) and table_end <= len(view):
        for place in range(sections_at, table_end, section_size)[:_MOST_ENTRIES]:
            section_kind, _, _, offset, size = struct.unpack_from(f"{prefix}4xI4{word}", view, place)
            end = max(end, 0 if section_kind == _SHT_NOBITS else offset + size)
        end = max(end, table_end)
    is_library = kind == _ELF_DYN and _PT_INTERP not in kinds
    return Layout("elf", end, code_bytes, is_library) if _PT_LOAD in kinds else None


def _macho(view: memoryview) -> Layout | None:
    if view[0] == 0xCA:
        wide, (count,) = view[3] == 0xBF, struct.unpack_from(">I", view, 4)
        entry = struct.Struct(">8xQQ8x" if wide else ">8xII4x")
        slices = [entry.unpack_from(view, 8 + entry.size * number) for number in range(count)]
        end = max(offset + size for offset, size in slices)
        return Layout("macho", end, 0, slices=tuple(offset for offset, _ in slices))
    prefix = ">" if view[0] == 0xFE else "<"
    magic, kind, count = struct.unpack_from(f"{prefix}I8xII", view)
    place, end, code_bytes = 32 if magic & 1 else 28, 0, 0
    for _ in range(count if count <= _MOST_ENTRIES else 0):
        command, command_size = struct.unpack_from(f"{prefix}II", view, place)
        if command in _MACHO_SEGMENTS:
            offset, size, protection = struct.unpack_from(prefix + _MACHO_SEGMENTS[command], view, place)
            end = max(end, offset + size)
            code_bytes += size if protection & 4 else 0
        place += command_size
    return Layout("macho", end, code_bytes, kind != _MACHO_EXECUTE) if code_bytes and end >= place else None


def _dex(view: memoryview) -> Layout | None:
    size, header_size, order = struct.unpack_from("<32xIII", view)
    return (
        Layout("dex", size, size, is_managed=True)
        if (header_size, order) == (0x70, 0x12345678) and size > 0x70
        else None
    )


_READERS = {"pe": _pe, "elf": _elf, "macho": _macho, "dex": _dex}
