"""The header of a DEX file."""

from __future__ import annotations

import struct

from kinsift.filetypes.layout import Layout

_HEADER_BYTES, _LITTLE_ENDIAN = 0x70, 0x12345678


def dex_layout(view: memoryview) -> Layout | None:
    size, header_size, order = struct.unpack_from("<32xIII", view)
    is_sound = header_size == _HEADER_BYTES < size and order == _LITTLE_ENDIAN
    return Layout("dex", size, size, is_managed=True) if is_sound else None
