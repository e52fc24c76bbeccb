"""Rebuild a PE file that UPX packed.

Its first section is empty, and its second holds one compressed stream and the stub. The stream is the original as it
lies in memory, then the imports and relocations in a compact form, the original headers, and where those two begin.
"""

from __future__ import annotations

import re
import struct
from contextlib import suppress
from typing import NamedTuple

from kinsift.filetypes.layout import DamagedFile
from kinsift.filetypes.pe import BOUND_IMPORTS, PeHeaders, Section
from kinsift.programs.program import UnreadableProgram, check_limit
from kinsift.programs.upx.codecs import LZMA, METHODS, decompress
from kinsift.programs.upx.filters import infer_x86_filter, unfilter
from kinsift.programs.upx.pe_tables import Tables

_WRITABLE_CODE = 0xA0000000
_HEADER = struct.Struct("<4x2xBx8xII4xBBxB")
_X86_METHODS = (8, 2, 5, LZMA)
# pusha; mov esi, stream    or    push rbp; lea rsi, [rip + stream]
_STREAM_ADDRESS = re.compile(rb"\x60\xbe(....)\x8d\xbe|\x55\x48\x8d\x35(....)\x48\x8d\xbe", re.DOTALL)
_LONGEST_NOTES = 15  # 8 bytes for imports, 5 for relocations and 2 for icons, each only where there are some
_MOST_TRIES = 64
_SLACK = 2**20


class _Stream(NamedTuple):
    content: bytearray
    filter: tuple[int, int] | None  # its number and mark, if UPX's header is still there


def has_upx_sections(data: bytes) -> bool:
    sections = PeHeaders(data).sections
    return len(sections) > 1 and not sections[0].stored_size and sections[1].flags & _WRITABLE_CODE == _WRITABLE_CODE


def unpack_pe(data: bytes) -> bytes | None:
    if not has_upx_sections(data):
        return None
    packed = PeHeaders(data)
    stream = _stream_by_header(data, packed.sections[1]) or _stream_by_trial(data, packed)
    return _rebuild(data, packed, stream) if stream else None


def _stream_by_header(data: bytes, section: Section) -> _Stream | None:
    """UPX's header lies just before the stream. It is known by its checksum, as its magic is often overwritten."""
    for place in range(max(section.offset - 64, 0), min(section.offset + 1024, len(data) - _HEADER.size)):
        method, size, stored_size, filter_id, mark, checksum = _HEADER.unpack_from(data, place)
        start = place + _HEADER.size
        if method in METHODS and stored_size < size and checksum == sum(data[place + 4 : start - 1]) % 251:
            with suppress(UnreadableProgram):
                return _Stream(decompress(data[start : start + stored_size], method, size), (filter_id, mark))
    return None


def _stream_by_trial(data: bytes, packed: PeHeaders) -> _Stream | None:
    """Without the header, the stub's first instructions say where the stream is, and only one method decodes it."""
    empty, section = packed.sections[:2]
    start = section.offset
    stub = packed.offset_of(packed.entry)
    if match := _STREAM_ADDRESS.search(data, stub, stub + 256):
        after = packed.entry + match.end(match.lastindex or 0) - stub
        operand = int.from_bytes(match[1] or match[2], "little", signed=not match[1])
        start = packed.offset_of(operand - packed.base if match[1] else after + operand)
    source = memoryview(data)[start : section.offset + section.stored_size]
    for method in _X86_METHODS:
        with suppress(UnreadableProgram):
            content = decompress(source, method, empty.size + section.size, exact=False)
            if b"PE\0\0" in content:
                return _Stream(content, None)
    return None


def _original_headers(content: bytearray) -> tuple[PeHeaders, bytes]:
    """With the notes after them, which end in the headers' own place. LZMA may have echoed them past its end."""
    start = len(content)
    for _ in range(_MOST_TRIES):
        start = content.rfind(b"PE\0\0", 0, max(start, 0))
        with suppress(DamagedFile, struct.error):
            headers = PeHeaders(content, start)
            notes, found, _rest = content[headers.end : headers.end + _LONGEST_NOTES + 4].partition(
                struct.pack("<I", start)
            )
            if found:
                return headers, bytes(notes)
    raise UnreadableProgram("damaged: UPX's notes on the original are missing")


def _rebuild(data: bytes, packed: PeHeaders, stream: _Stream) -> bytes:
    content = stream.content
    original, notes = _original_headers(content)
    headers = content[original.start : original.end]

    lowest = original.sections[0].address
    code_start = original.code_address - lowest
    code = memoryview(content)[code_start : code_start + original.code_size]
    unfilter(code, *(stream.filter or infer_x86_filter(code, code_start)), code_start)

    tables = Tables(content, original, data, packed)
    tables.restore(notes)
    tables.directories[BOUND_IMPORTS] = (0, 0)  # they lay in the headers, which are gone
    for number, directory in enumerate(tables.directories):
        struct.pack_into("<II", headers, original.directories_start + 8 * number, *directory)

    stored = original.stored_sections
    size = max((section.offset + section.stored_size for section in stored), default=0)
    check_limit(size, len(content) + _SLACK, "unpacked bytes")
    image = bytearray(size)
    for section in stored:
        start, length = section.address - lowest, min(section.stored_size, section.size or section.stored_size)
        part = content[start : start + length]
        image[section.offset : section.offset + len(part)] = part
    image[: packed.start + len(headers)] = data[: packed.start] + headers
    overlay = max(section.offset + section.stored_size for section in packed.sections)
    return bytes(image) + data[overlay:]
