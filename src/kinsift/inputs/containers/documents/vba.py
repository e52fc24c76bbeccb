"""The source of Office's macros ([MS-OVBA] 2.4.1)."""

from __future__ import annotations

import re

from kinsift.inputs.options import Limits

MACROS_NAME = "macros.vba"
# A module's source begins with its attributes, and their first eight bytes never compress. Looking for them finds
# the source also where the project's own directory has been bent or the stream orphaned.
_SOURCE = re.compile(rb"(?s)\x01(?=.[\xb0-\xbf]\0Attribut|\xff\x3fAttribute )")
_ATTRIBUTE = re.compile(rb"(?m)^Attribute [^\n]*\n?")
_CHUNK_BYTES = 4096
_IS_COMPRESSED, _SIGNATURE_BITS, _SIGNATURE = 0x8000, 0x7000, 0x3000
_MOST_SOURCES = 4  # of one stream, which has one unless a decoy was added


def module_source(stream: bytes, limits: Limits) -> bytes:
    """Empty if the stream is no module, or one without code."""
    starts = [match.end() for match in _SOURCE.finditer(stream)][-_MOST_SOURCES:]
    sources = (_ATTRIBUTE.sub(b"", _decompressed(stream, start, limits)).strip(b"\0\r\n ") for start in starts)
    return b"\r\n".join(filter(None, sources))


def _decompressed(data: bytes, place: int, limits: Limits) -> bytes:
    source = bytearray()
    while (header := int.from_bytes(data[place : place + 2], "little")) & _SIGNATURE_BITS == _SIGNATURE:
        end = place + 3 + header % _CHUNK_BYTES
        chunk = data[place + 2 : end]
        source += _expanded(chunk) if header & _IS_COMPRESSED else chunk
        limits.check_file_size(len(source))
        place = end
    return bytes(source)


def _expanded(chunk: bytes) -> bytearray:
    """Each byte of flags tells eight literals from copies, whose distance takes more bits as the chunk grows."""
    plain, place = bytearray(), 0
    while place < len(chunk) and len(plain) < _CHUNK_BYTES:
        flags, place = chunk[place], place + 1
        for bit in range(8):
            if not flags >> bit & 1:
                plain += chunk[place : place + 1]
                place += 1
            elif place + 2 <= len(chunk) and 0 < len(plain) < _CHUNK_BYTES:
                length_bits = 16 - max((len(plain) - 1).bit_length(), 4)
                distance, length = divmod(int.from_bytes(chunk[place : place + 2], "little"), 1 << length_bits)
                copied, length = plain[-distance - 1 :], length + 3
                plain += (copied * (length // len(copied) + 1))[:length]
                place += 2
    return plain
