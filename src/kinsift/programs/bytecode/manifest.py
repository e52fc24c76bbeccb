"""The package that an Android manifest declares, from its binary XML (the framework's ResourceTypes.h)."""

from __future__ import annotations

import struct

_STRING_POOL, _START_ELEMENT = 0x001, 0x102
_UTF8 = 0x100


def declared_package(manifest: bytes) -> str | None:
    """None if it cannot be read: apps damage their manifests on purpose, and the code is read all the same."""
    pool, position = None, 8
    try:
        while position < len(manifest):
            kind, header_size, size = struct.unpack_from("<HHI", manifest, position)
            if kind == _STRING_POOL and pool is None:
                pool = position
            elif kind == _START_ELEMENT and pool is not None:
                return _package_attribute(manifest, pool, position + header_size)
            position += max(size, 8)
    except struct.error:
        pass
    return None


def _package_attribute(manifest: bytes, pool: int, element: int) -> str | None:
    start, size, count = struct.unpack_from("<HHH", manifest, element + 8)
    for number in range(count):
        name, value = struct.unpack_from("<4xII", manifest, element + start + number * size)
        if _string(manifest, pool, name) == "package":
            return _string(manifest, pool, value)
    return None


def _string(manifest: bytes, pool: int, index: int) -> str:
    """A short string: those of 128 characters or more have longer length fields, and are no package names."""
    header_size, flags, strings = struct.unpack_from("<2xH12xII", manifest, pool)
    (offset,) = struct.unpack_from("<I", manifest, pool + header_size + 4 * index)
    start = pool + strings + offset + 2
    characters, utf8_size = struct.unpack_from("BB", manifest, start - 2)
    size, encoding = (utf8_size, "utf-8") if flags & _UTF8 else (2 * characters, "utf-16-le")
    return manifest[start : start + size].decode(encoding, errors="replace")
