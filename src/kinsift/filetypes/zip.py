"""The structure of a zip file (PKWARE's APPNOTE, section 4)."""

from __future__ import annotations

import struct

_END_BYTES, _ZIP64_TRAILER_BYTES = 22, 76


def zip_extent(data: bytes, trailer: int) -> range | None:
    """Offsets may count from the archive or from the whole file, so the first member is found from the directory."""
    size, offset, comment = struct.unpack_from("<12xIIH", data, trailer)
    directory_end = trailer
    if trailer > _ZIP64_TRAILER_BYTES and data.startswith(b"PK\6\6", trailer - _ZIP64_TRAILER_BYTES):
        directory_end -= _ZIP64_TRAILER_BYTES
        size, offset = struct.unpack_from("<40xQQ", data, directory_end)
    directory = directory_end - size
    if directory < 0 or not data.startswith(b"PK\1\2", directory):
        return None
    start = directory - offset + struct.unpack_from("<42xI", data, directory)[0]
    if not (0 <= start < directory and data.startswith(b"PK\3\4", start)):
        return None
    return range(start, min(trailer + _END_BYTES + comment, len(data)))
