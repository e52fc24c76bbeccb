"""Compressed constants, unpacked no further than the limit on a constant."""

from __future__ import annotations

import bz2
import lzma
import re
import zlib

from kinsift.programs.scripts.limits import MAX_VALUE_BYTES, check_value_size

_WITH_HEADER, _WITHOUT_HEADER = 47, -15  # zlib's window bits; the first takes zlib and gzip
_DEFLATE_HEADER = re.compile(rb"\x1f\x8b\x08|\x78[\x01\x5e\x9c\xda]")


def decompressed(data: bytes) -> bytes | None:
    """A whole gzip, zlib, bzip2, xz, LZMA or bare deflate stream."""
    decompressor: bz2.BZ2Decompressor | lzma.LZMADecompressor | zlib._Decompress
    if data.startswith(b"BZh"):
        decompressor = bz2.BZ2Decompressor()
    elif data.startswith((b"\xfd7zXZ", b"\x5d\0\0")):
        decompressor = lzma.LZMADecompressor(memlimit=4 * MAX_VALUE_BYTES)
    else:
        decompressor = zlib.decompressobj(_WITH_HEADER if _DEFLATE_HEADER.match(data) else _WITHOUT_HEADER)
    try:
        unpacked = decompressor.decompress(data, MAX_VALUE_BYTES + 1)
    except (zlib.error, lzma.LZMAError, OSError):
        return None
    check_value_size(len(unpacked))
    return unpacked if decompressor.eof else None
