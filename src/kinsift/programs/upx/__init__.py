"""Take UPX off a PE or ELF file, by decoding it. The result is an image for the readers, and would not run."""

from __future__ import annotations

import struct

from kinsift.filetypes.identify import is_type
from kinsift.filetypes.layout import DamagedFile
from kinsift.programs.program import UnreadableProgram
from kinsift.programs.upx.elf import has_upx_blocks, unpack_elf
from kinsift.programs.upx.pe import has_upx_sections, unpack_pe

_DAMAGE = (UnreadableProgram, DamagedFile, IndexError, OverflowError, struct.error)


def may_be_packed(data: bytes) -> bool:
    """A quick look that decodes nothing. Where it says no, `unpack` gives None."""
    try:
        return has_upx_sections(data) if is_type("pe", data) else is_type("elf", data) and has_upx_blocks(data)
    except _DAMAGE:
        return False


def unpack(data: bytes) -> bytes | None:
    """The original of a file that UPX packed. None for any other file, and for one that is damaged or too large."""
    try:
        if is_type("pe", data):
            return unpack_pe(data)
        return unpack_elf(data) if is_type("elf", data) else None
    except _DAMAGE:
        return None
