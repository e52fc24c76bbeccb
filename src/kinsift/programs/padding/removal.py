"""A smaller file from which the readers get the same program: each section that held padding is split around it."""

from __future__ import annotations

import struct
from contextlib import suppress
from itertools import pairwise

from kinsift.filetypes.elf import LOAD, NO_BITS, ElfHeaders
from kinsift.filetypes.identify import layout_of
from kinsift.filetypes.layout import DamagedFile, Layout
from kinsift.filetypes.pe import PAGE, PeHeaders
from kinsift.programs.padding.cuts import Cuts
from kinsift.programs.padding.runs import SHORTEST_NOISE, SHORTEST_REPETITION, noise, repetitions

_KEPT_BYTES = 4 << 20  # of an overlay or of noise, by which a packer's stub still shows as one
_MOST_RUNS = 64


def without_padding(data: bytes) -> bytes:
    """For the readers, which do not look into the overlay. Any other file comes back as it is."""
    if len(data) < SHORTEST_REPETITION or not (layout := layout_of(data)):
        return data
    end = min(layout.end, len(data))
    repeated = list(repetitions(data))
    gaps = [range(before.stop, after.start) for before, after in pairwise([range(0), *repeated, range(end, end)])]
    random = [run for gap in gaps for run in noise(data, range(gap.start, min(gap.stop, end)))]
    runs = sorted((run for run in repeated + random if run.start < end), key=len)[-_MOST_RUNS:]
    appended = next((run.start for run in repeated if run.stop > end), len(data))
    kept_end = max(end, min(appended, end + _KEPT_BYTES))
    if runs and layout.type in _REWRITERS:
        cuts = Cuts(sorted((range(run.start, min(run.stop, kept_end)) for run in runs), key=lambda run: run.start))
        with suppress(DamagedFile, struct.error):
            if content := _REWRITERS[layout.type](memoryview(data)[:kept_end], cuts):
                return b"".join([content, *(data[run.start : run.start + _KEPT_BYTES] for run in random[:1])])
    return data[:kept_end]


def without_trailing_padding(data: bytes) -> bytes:
    """For a file that is yet to be searched: only much repetition at the end goes, which can hold nothing."""
    layout = layout_of(data) if len(data) >= SHORTEST_NOISE else None
    if layout is None:
        return data
    for run in repetitions(data):
        if len(run) >= SHORTEST_NOISE and run.stop >= _end_before_signature(data, layout) > layout.end:
            return data[: max(run.start, layout.end) + SHORTEST_REPETITION]
    return data


def _end_before_signature(data: bytes, layout: Layout) -> int:
    """A signature begins at a multiple of 8."""
    return layout.certificates.start - 8 if layout.certificates.stop == len(data) else len(data)


def _rewritten_pe(data: memoryview, cuts: Cuts) -> bytearray | None:
    """The headers move to the end, where there is room for more sections."""
    headers = PeHeaders(data)
    if headers.is_flat or (headers.is_mapped(data) and len(data) >= headers.image_size):
        return None
    rows = []
    for section in headers.sections:
        pieces = list(cuts.pieces(section.offset, section.stored_size))
        ends = [*(piece.skipped for piece in pieces[1:]), section.size or section.stored_size]
        for piece, end in zip(pieces, ends, strict=True):
            place = (max(end - piece.skipped, 0), section.address + piece.skipped, piece.size, piece.offset)
            rows.append(struct.pack("<8s4I12xI", section.name, *place, section.flags))
    content = cuts.applied(data)
    content += bytes(-len(content) % PAGE)
    start = len(content)
    content += bytes(data[headers.start : headers.start + 24]) + headers.optional + b"".join(rows)
    struct.pack_into("<I", content, 0x3C, start)
    struct.pack_into("<H", content, start + 6, len(rows))
    struct.pack_into(
        "<IIH", content, start + 12, cuts.moved(headers.long_names) if headers.symbols else 0, 0, len(headers.optional)
    )
    return content


def _rewritten_elf(data: memoryview, cuts: Cuts) -> bytearray:
    """Both tables move to the end. Further pieces of sections come last, as sections are referred to by number."""
    headers, content = ElfHeaders(data), cuts.applied(data)
    segments = []
    for segment in headers.segments:
        pieces = list(cuts.pieces(segment.offset, segment.size))[: None if segment.kind == LOAD else 1]
        for piece in pieces:
            in_memory = segment.memory_size - piece.skipped if piece is pieces[-1] else piece.size
            address = segment.address + piece.skipped
            segments.append(
                segment._replace(offset=piece.offset, address=address, size=piece.size, memory_size=in_memory)
            )
    sections, further = [], []
    for section in headers.sections:
        if section.kind == NO_BITS:
            sections.append(section._replace(offset=cuts.moved(section.offset)))
            continue
        first, *others = (
            section._replace(offset=piece.offset, address=section.address + piece.skipped, size=piece.size)
            for piece in cuts.pieces(section.offset, section.size)
        )
        sections.append(first)
        further += others
    headers.append_tables(content, segments, sections + further)
    return content


_REWRITERS = {"pe": _rewritten_pe, "elf": _rewritten_elf}
