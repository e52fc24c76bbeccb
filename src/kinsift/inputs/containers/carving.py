"""Programs and archives that lie, as they are, somewhere inside another file."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from kinsift.errors import InputError
from kinsift.filetypes.filetype import HEAD_BYTES, loaded
from kinsift.filetypes.identify import CARVED, executable_type, layout_of, type_to_open
from kinsift.filetypes.layout import Layout
from kinsift.filetypes.zip import zip_extent
from kinsift.inputs.containers.compression import Decompressed, decompressor

_LONGEST_DOS_STUB = 4096
SIGNATURES = {marker: type for type in CARVED.values() for marker in type.markers}


@dataclass(frozen=True)
class Span:
    start: int
    end: int  # equal to `start` where only unpacking tells
    format: str | None = None  # of an archive; None for a program
    is_library: bool = False
    decoded: bytes | None = None  # where it does not lie there as it is

    def content(self, data: bytes) -> bytes:
        return data[self.start : self.end] if self.decoded is None else self.decoded


def carve(data: bytes, found: Mapping[bytes, list[int]], own: Layout | None) -> list[Span]:
    """The outermost spans, in order. `found` has the offsets of `SIGNATURES`, and `own` is the layout of `data`."""
    own_starts = (0, *own.slices) if own else ()
    spans = []
    for signature, type in SIGNATURES.items():
        for place in found.get(signature, ()):
            with suppress(struct.error, OverflowError):
                span = loaded(type.measure)(type.name, data, place)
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


def cut_out(text: bytes, spans: list[Span]) -> bytes:
    """Without the spans, for text, which has no addresses and takes no zeros."""
    starts, ends = [0, *(span.end for span in spans)], [*(span.start for span in spans), len(text)]
    return b"".join(text[start:end] for start, end in zip(starts, ends, strict=True))


def measure_program(format: str, data: bytes, start: int) -> Span | None:
    layout = layout_of(data, start)
    return Span(start, start + layout.size, None, layout.is_library) if layout and not layout.slices else None


def measure_pe(format: str, data: bytes, header: int) -> Span | None:
    start = header
    while (start := data.rfind(b"MZ", max(0, header - _LONGEST_DOS_STUB), start)) >= 0:
        if data[start + 0x3C : start + 0x40] == (header - start).to_bytes(4, "little"):
            return measure_program(format, data, start)
    return None


def measure_zip(format: str, data: bytes, trailer: int) -> Span | None:
    extent = zip_extent(data, trailer)
    return Span(extent.start, extent.stop, format) if extent else None


def measure_7z(format: str, data: bytes, start: int) -> Span | None:
    checksum, offset, size = struct.unpack_from("<8xIQQ", data, start)
    is_sound = checksum == zlib.crc32(data[start + 12 : start + 32])
    return Span(start, start + 32 + offset + size, format) if is_sound else None


def measure_cab(format: str, data: bytes, start: int) -> Span | None:
    size, first_file, version = struct.unpack_from("<8xI4xI4xH", data, start)
    return Span(start, start + size, format) if version == 0x0103 and 0 < first_file < size else None


def measure_rar(format: str, data: bytes, start: int) -> Span | None:
    if data[start + 6] == 0:  # before version 5
        checksum, kind, size = struct.unpack_from("<7xHB2xH", data, start)
        is_sound = kind == 0x73 and checksum == zlib.crc32(data[start + 9 : start + 7 + size]) & 0xFFFF
    else:
        checksum, size = struct.unpack_from("<8xIB", data, start)
        is_sound = size > 0 and checksum == zlib.crc32(data[start + 12 : start + 13 + size])
    return Span(start, start, format) if is_sound else None


def measure_compound(format: str, data: bytes, start: int) -> Span | None:
    order, sector_bits = struct.unpack_from("<28xHH", data, start)
    return Span(start, start, format) if order == 0xFFFE and sector_bits in (9, 12) else None


def measure_stream(format: str, data: bytes, start: int) -> Span | None:
    """Programs are full of compressed text and pictures, so a stream counts only if it holds something to judge."""
    try:
        head = Decompressed(decompressor(format), memoryview(data)[start:]).read(HEAD_BYTES)
    except InputError:
        return None
    return Span(start, start, format) if executable_type(head) or type_to_open(head, opens_programs=False) else None
