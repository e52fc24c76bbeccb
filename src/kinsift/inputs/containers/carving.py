"""Programs and archives that lie, as they are, somewhere inside another file."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from kinsift.errors import InputError
from kinsift.inputs.containers.compression import Decompressed, decompressor
from kinsift.inputs.containers.detection import HEAD_BYTES, archive_format, executable_type
from kinsift.inputs.containers.layout import Layout, layout_of

_LONGEST_DOS_STUB = 4096
_ZIP_END_BYTES, _ZIP64_TRAILER_BYTES = 22, 76


@dataclass(frozen=True)
class Span:
    start: int
    end: int  # equal to `start` where only unpacking tells
    format: str | None = None  # of an archive; None for a program
    is_library: bool = False


def carve(data: bytes, found: Mapping[bytes, list[int]], own: Layout | None) -> list[Span]:
    """The outermost spans, in order. `found` has the offsets of `SIGNATURES`, and `own` is the layout of `data`."""
    own_starts = (0, *own.slices) if own else ()
    spans = []
    for signature, measure in SIGNATURES.items():
        for place in found.get(signature, ()):
            with suppress(struct.error, OverflowError):
                span = measure(data, place)
                if span and span.start not in own_starts and span.end <= len(data):
                    spans.append(span)
    return outermost(spans)


def outermost(spans: Iterable[Span]) -> list[Span]:
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
    return kept


def blanked(data: bytes, spans: list[Span]) -> bytes:
    """With zeros in place of the spans, so that all else stays at its address."""
    copy = bytearray(data)
    for span in spans:
        copy[span.start : span.end] = bytes(span.end - span.start)
    return bytes(copy)


def _program(data: bytes, start: int) -> Span | None:
    layout = layout_of(data, start)
    return Span(start, start + layout.size, None, layout.is_library) if layout and not layout.slices else None


def _pe(data: bytes, header: int) -> Span | None:
    start = header
    while (start := data.rfind(b"MZ", max(0, header - _LONGEST_DOS_STUB), start)) >= 0:
        if data[start + 0x3C : start + 0x40] == (header - start).to_bytes(4, "little"):
            return _program(data, start)
    return None


def _zip(data: bytes, trailer: int) -> Span | None:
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
    return Span(start, min(trailer + _ZIP_END_BYTES + comment, len(data)), "zip")


def _seven_zip(data: bytes, start: int) -> Span | None:
    checksum, offset, size = struct.unpack_from("<8xIQQ", data, start)
    is_sound = checksum == zlib.crc32(data[start + 12 : start + 32])
    return Span(start, start + 32 + offset + size, "7z") if is_sound else None


def _cab(data: bytes, start: int) -> Span | None:
    size, first_file, version = struct.unpack_from("<8xI4xI4xH", data, start)
    return Span(start, start + size, "cab") if version == 0x0103 and 0 < first_file < size else None


def _rar4(data: bytes, start: int) -> Span | None:
    checksum, kind, size = struct.unpack_from("<7xHB2xH", data, start)
    is_sound = kind == 0x73 and checksum == zlib.crc32(data[start + 9 : start + 7 + size]) & 0xFFFF
    return Span(start, start, "rar") if is_sound else None


def _rar5(data: bytes, start: int) -> Span | None:
    checksum, size = struct.unpack_from("<8xIB", data, start)
    return Span(start, start, "rar") if size and checksum == zlib.crc32(data[start + 12 : start + 13 + size]) else None


def _compound(data: bytes, start: int) -> Span | None:
    order, sector_bits = struct.unpack_from("<28xHH", data, start)
    return Span(start, start, "ole") if order == 0xFFFE and sector_bits in (9, 12) else None


def _stream(format: str, data: bytes, start: int) -> Span | None:
    """Programs are full of compressed text and pictures, so a stream counts only if it holds something to judge."""
    try:
        head = Decompressed(decompressor(format), memoryview(data)[start:]).read(HEAD_BYTES)
    except InputError:
        return None
    return Span(start, start, format) if executable_type(head) or archive_format("", head) else None


SIGNATURES: dict[bytes, Callable[[bytes, int], Span | None]] = {
    b"PE\0\0": _pe,
    b"\x7fELF": _program,
    b"\xcf\xfa\xed\xfe": _program,
    b"\xce\xfa\xed\xfe": _program,
    b"dex\n0": _program,
    b"PK\5\6": _zip,
    b"7z\xbc\xaf\x27\x1c": _seven_zip,
    b"MSCF\0\0\0\0": _cab,
    b"Rar!\x1a\x07\0": _rar4,
    b"Rar!\x1a\x07\x01\0": _rar5,
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": _compound,
    b"\x1f\x8b\x08\x00": partial(_stream, "gzip"),
    b"\x1f\x8b\x08\x08": partial(_stream, "gzip"),
    b"\xfd7zXZ\0": partial(_stream, "xz"),
    b"\x28\xb5\x2f\xfd": partial(_stream, "zstd"),
    b"BZh91AY&SY": partial(_stream, "bzip2"),
}
