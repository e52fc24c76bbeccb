"""The headers of a Mach-O file."""

from __future__ import annotations

import struct

from kinsift.filetypes.layout import MOST_ENTRIES, Bytes, Layout, file_part

_EXECUTE = 2
_SEGMENTS = {0x1: "24x8xII4xI", 0x19: "24x16xQQ4xI"}


def universal_slices(data: Bytes) -> list[tuple[int, int, int, int]]:
    """The processor, its variant, the offset and the size of each program in a universal file."""
    entry = struct.Struct(">IIQQ8x" if data[3] == 0xBF else ">IIII4x")
    return list(entry.iter_unpack(file_part(data, 8, data[7] * entry.size)))


def macho_layout(view: memoryview) -> Layout | None:
    if view[0] == 0xCA:
        slices = [(offset, size) for _, _, offset, size in universal_slices(view)]
        end = max(offset + size for offset, size in slices)
        return Layout("macho", end, 0, slices=tuple(offset for offset, _ in slices))
    prefix = ">" if view[0] == 0xFE else "<"
    magic, kind, count = struct.unpack_from(f"{prefix}I8xII", view)
    place, end, code_bytes = 32 if magic & 1 else 28, 0, 0
    for _ in range(count if count <= MOST_ENTRIES else 0):
        command, command_size = struct.unpack_from(f"{prefix}II", view, place)
        if command in _SEGMENTS:
            offset, size, protection = struct.unpack_from(prefix + _SEGMENTS[command], view, place)
            end = max(end, offset + size)
            code_bytes += size if protection & 4 else 0
        place += command_size
    return Layout("macho", end, code_bytes, kind != _EXECUTE) if code_bytes and end >= place else None
