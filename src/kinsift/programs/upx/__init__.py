"""Take UPX off a PE or ELF file, by decoding it. The result is an image for the readers, and would not run."""

from __future__ import annotations

import struct

from kinsift.programs.program import UnreadableProgram
from kinsift.programs.upx.elf import unpack_elf
from kinsift.programs.upx.pe import unpack_pe


def unpack(data: bytes) -> bytes | None:
    """The original of a file that UPX packed. None for any other file, and for one that is damaged or too large."""
    try:
        if data.startswith(b"MZ"):
            return unpack_pe(data)
        return unpack_elf(data) if data.startswith(b"\x7fELF") else None
    except (UnreadableProgram, IndexError, OverflowError, struct.error):
        return None
