"""Function extents from DWARF call frame information (the Linux Standard Base, "Exception Frames")."""

from __future__ import annotations

import struct

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import pairs
from kinsift.programs.native.image import Image

_RELATIVE = 0x10
_FORMATS = {0x02: "u2", 0x03: "u4", 0x04: "u8", 0x0A: "i2", 0x0B: "i4", 0x0C: "i8"}


def frame_extents(image: Image, start: int, size: int) -> tuple[NDArray[np.int64], int]:
    """(start, end) of each function that the records at `start` describe, and where the records end."""
    data = image.read(start, size)
    header = struct.Struct("<II" if image.byte_order == "little" else ">II").unpack_from
    records: dict[int, list[int]] = {}
    position = 0
    while position + 8 <= len(data):
        length, back = header(data, position)
        if length < 4 or position + 4 + length > len(data):
            break
        if back:
            records.setdefault(position + 4 - back, []).append(position)
        position += 4 + length

    by_encoding: dict[int, list[int]] = {}
    for common, positions in records.items():
        by_encoding.setdefault(_encoding(bytes(data[max(common, 0) :][:64]), image.word), []).extend(positions)
    extents = [pairs()]
    for encoding, positions in by_encoding.items():
        kind = _format(encoding, image.word)
        places = start + 8 + np.array(positions)
        first = image.gather(places, kind)
        first = places + first if encoding & _RELATIVE else image.offsets(first)
        extents.append(np.column_stack([first, first + image.gather(places + int(kind[1]), kind)]))
    found = np.concatenate(extents)
    return found[(found[:, 1] > found[:, 0]) & (found[:, 1] <= image.span)], start + position


def _format(encoding: int, word: int) -> str:
    return _FORMATS.get(encoding & 0x0F, f"i{word}")


def _encoding(common: bytes, word: int) -> int:
    """How a common record says that its functions' addresses are stored."""
    augmentation, _, rest = common[9:].partition(b"\0")
    # Two alignment factors, the return register and a length come first, each ending in a byte below 0x80.
    ends = [index for index, byte in enumerate(rest) if byte < 0x80]
    position = ends[3] + 1 if len(ends) > 3 else len(rest)
    for letter in augmentation[1:].decode("latin-1"):
        if position >= len(rest):
            break
        if letter == "R":
            return rest[position]
        position += {"L": 1, "P": 1 + int(_format(rest[position], word)[1])}.get(letter, 0)
    return 0
