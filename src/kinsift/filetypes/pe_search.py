"""PE headers anywhere in a file, found without the signatures "MZ" and "PE", which a running program may wipe."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import islice, pairwise

from kinsift.filetypes.layout import DamagedFile, Layout
from kinsift.filetypes.pe import PAGE, PeHeaders, pe_layout

_POWER_OF_TWO = rb"(?:[\x10\x20\x40\x80]\0\0|\0[\x01\x02\x04\x08\x10\x20\x40\x80]\0|\0\0\x01)\0"
# The optional header's magic, and then the alignments of sections in memory and in the file.
_OPTIONAL_HEADER = re.compile(rb"(?s)\x0b[\x01\x02](?=.{30}%b%b)" % (_POWER_OF_TWO, _POWER_OF_TWO))
_DOS_HEADER_BYTES = 0x40
_MOST_TRIES = 4096


@dataclass(frozen=True)
class FoundPe:
    start: int
    signature: int  # the place of "PE", from `start`
    layout: Layout

    @property
    def end(self) -> int:
        return self.start + self.layout.size

    def restored(self, data: bytes) -> bytes:
        """From its start on, with its signatures back."""
        view, signature = memoryview(data)[self.start :], self.signature
        pointer = signature.to_bytes(4, "little")
        return b"".join([b"MZ", view[2:0x3C], pointer, view[0x40:signature], b"PE\0\0", view[signature + 4 :]])


def find_pe_headers(data: bytes) -> list[FoundPe]:
    """The outermost ones, in order."""
    found: list[FoundPe] = []
    for match in islice(_OPTIONAL_HEADER.finditer(data), _MOST_TRIES):
        signature = match.start() - 24
        if signature >= (found[-1].end if found else 0) and (image := _image_with(data, signature)):
            found.append(image)
    return found


def _image_with(data: bytes, signature: int) -> FoundPe | None:
    start = _start_before(data, signature)
    if start is None:
        return None
    view = memoryview(data)[start:]
    try:
        headers = PeHeaders(view, signature - start, has_signature=False)
    except DamagedFile:
        return None
    addresses = [0, *(section.address for section in headers.sections)]
    is_ordered = all(one < other and other % headers.section_alignment == 0 for one, other in pairwise(addresses))
    layout = pe_layout(view, headers) if is_ordered else None
    # A header alone is some other program's copy, as loaders and packers keep one.
    has_body = layout and len(view) > min(offset for offset, _, _ in layout.sections)
    return FoundPe(start, signature - start, layout) if layout and has_body else None


def _start_before(data: bytes, signature: int) -> int | None:
    """Where the DOS header points from. If that is wiped, the start of the page, if that is a usual distance away."""
    for distance in range(_DOS_HEADER_BYTES, min(signature, PAGE) + 1, 4):
        pointer = signature - distance + 0x3C
        if data[pointer : pointer + 4] == distance.to_bytes(4, "little"):
            return signature - distance
    distance = signature % PAGE
    is_usual = _DOS_HEADER_BYTES <= distance <= 0x180 and distance % 8 == 0
    return signature - distance if is_usual else None
