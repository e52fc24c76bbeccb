"""What a file holds besides its own code. Nothing is unpacked here, so every program can afford it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from kinsift.filetypes.filetype import FileType
from kinsift.filetypes.identify import STUBS, layout_of, stub_with
from kinsift.filetypes.layout import Layout
from kinsift.inputs.containers.carving import SIGNATURES, Span, carve, outermost
from kinsift.inputs.containers.encoded import encoded_runs
from kinsift.inputs.containers.search import Needles
from kinsift.inputs.containers.xored import xored_programs
from kinsift.inputs.options import describe_size
from kinsift.programs.native.packing import compressed_share
from kinsift.programs.packers import may_be_packed

_STUB_MARKERS = [marker for stub in STUBS for marker in stub.markers]
_MUCH = 1 / 3
_FEWEST_UNREAD_BYTES = 16 << 10
_SECTOR = 512
_SECTORS_SAMPLED = 32
_FEW_ZEROS = 12  # in a sector, where random bytes have two


@dataclass(frozen=True)
class Survey:
    layout: Layout | None  # None unless it is an executable with sound headers
    stub: FileType | None
    spans: list[Span]
    encoded: list[range]  # text that may decode to more spans

    @property
    def holds_more(self) -> bool:
        return bool(self.stub or self.spans or self.encoded)

    def is_appended(self, span: Span) -> bool:
        return self.layout is None or span.start >= self.layout.end


@cache
def _needles() -> Needles:
    return Needles([*SIGNATURES, *_STUB_MARKERS])


def survey(data: bytes) -> Survey:
    layout, found = layout_of(data), _needles().find(data)
    spans, encoded = outermost(carve(data, found, layout) + xored_programs(data)), encoded_runs(data)
    marks = [place for marker in _STUB_MARKERS for place in found.get(marker, ())]
    spans = outermost(_with_overlay(span, data, layout or Layout("", 0, 0), marks) for span in spans)
    if layout is None:
        return Survey(None, None, spans, encoded)

    def holds(marker: bytes) -> bool:
        return any(not any(span.start <= place < span.end for span in spans) for place in found.get(marker, ())[:64])

    return Survey(layout, stub_with(holds, layout), spans, encoded)


def may_hold_more(data: bytes) -> bool:
    return survey(data).holds_more or may_be_packed(data)


def _with_overlay(span: Span, data: bytes, carrier: Layout, marks: list[int]) -> Span:
    """A carried program's headers do not tell of its own overlay, in which a wrapper keeps its payload."""
    if span.format or span.decoded:
        return span
    section_end = carrier.end if span.start < carrier.end else carrier.certificates.start or len(data)
    for offset, size, address in carrier.sections:
        if offset <= span.start < offset + size:
            section_end = offset + size
            # A resource's entry, earlier in the section, is its address and then its size.
            entry = data.find((address + span.start - offset).to_bytes(8, "little")[:4], offset, span.start)
            end = span.start + int.from_bytes(data[entry + 4 : entry + 8], "little")
            if entry >= 0 and span.end <= end <= section_end:
                return replace(span, end=end)
    is_wrapper = any(span.start <= place < span.end for place in marks[:64])
    return replace(span, end=max(span.end, min(section_end, len(data)))) if is_wrapper else span


def unread_remark(data: bytes, file_size: int) -> str | None:
    if not (unread := unread_bytes(data, file_size)):
        return None
    share = min(unread / file_size, 1)
    return f"about {share:.0%} of the file ({describe_size(unread)}) is appended or encoded data that was not read"


def unread_bytes(data: bytes, file_size: int) -> int:
    """How much is overlay, or else compressed or encrypted, if that is much. What was carved out has been blanked."""
    if len(data) < _FEWEST_UNREAD_BYTES or not (layout := layout_of(data)):
        return 0
    end = min(layout.end, len(data))
    image, overlay = _sectors(memoryview(data)[:end]), _sectors(memoryview(data)[end:])
    unread = _SECTOR * np.count_nonzero(overlay.any(axis=1)) - len(layout.certificates) if len(overlay) else 0
    # Encoded data has hardly a zero, and counting those is much quicker than measuring entropy.
    sampled = image[:: len(image) // _SECTORS_SAMPLED + 1]
    dense = np.count_nonzero((sampled == 0).sum(axis=1) < _FEW_ZEROS) / max(len(sampled), 1)
    if unread + dense * end > _MUCH * file_size:
        unread += int(compressed_share(memoryview(data)[:end]) * end)
    return int(unread) if unread >= max(_FEWEST_UNREAD_BYTES, _MUCH * file_size) else 0


def _sectors(data: memoryview) -> np.ndarray:
    return np.frombuffer(data, np.uint8, len(data) // _SECTOR * _SECTOR).reshape(-1, _SECTOR)
