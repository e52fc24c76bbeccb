"""Editing a large file without writing it again.

An amendment follows the file's arrays. It is a safetensors file of the edited model but for the long arrays, which it
only names. It is compressed with the file's other arrays as a prefix, so that it holds little more than what differs
from them. The header points to the one that counts, and is changed only once that is on the disk.
"""

from __future__ import annotations

import io
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import numpy as np
import xxhash

from kinsift._util.zstd import zstd
from kinsift.model.file.layout import Layout

MOST_NEW_BYTES = 64 << 20  # by which an amendment's content may exceed its prefix
_WINDOW_BITS = range(10, 32)  # that Zstandard allows
_DIGITS = 16


class Pointer(NamedTuple):
    """To an amendment. All are 0 if there is none."""

    start: int = 0
    end: int = 0
    checksum: int = 0

    @classmethod
    def of(cls, text: str) -> Pointer:
        return cls(*(int(text[at : at + _DIGITS], 16) for at in range(0, len(text), _DIGITS)))

    def __str__(self) -> str:
        return "".join(f"{number:0{_DIGITS}x}" for number in self)


def prefix_of(arrays: Iterable[np.ndarray]) -> bytes:
    return b"".join(array.reshape(-1).view(np.uint8).data for array in arrays)


def packed(arrays: dict[str, np.ndarray], prefix: bytes) -> bytes | None:
    """None if too much is new."""
    import safetensors.numpy

    if sum(array.nbytes for array in arrays.values()) > len(prefix) + MOST_NEW_BYTES:
        return None
    content, parameter = safetensors.numpy.save(arrays), zstd().CompressionParameter
    window = max((len(prefix) + len(content)).bit_length(), _WINDOW_BITS.start)
    if window not in _WINDOW_BITS or len(content) > len(prefix) + MOST_NEW_BYTES:
        return None
    options = {parameter.compression_level: 1, parameter.enable_long_distance_matching: 1, parameter.window_log: window}
    return zstd().compress(content, options=options, zstd_dict=zstd().ZstdDict(prefix, is_raw=True).as_prefix)


def read(file: BinaryIO, pointer: Pointer, prefix: bytes) -> dict[str, np.ndarray]:
    if not 0 < pointer.start < pointer.end <= os.fstat(file.fileno()).st_size:
        raise ValueError("the amendment is missing")
    file.seek(pointer.start)
    amendment = file.read(pointer.end - pointer.start)
    if xxhash.xxh3_64_intdigest(amendment) != pointer.checksum:
        raise ValueError("the amendment's checksum does not match")
    options = {zstd().DecompressionParameter.window_log_max: _WINDOW_BITS[-1]}
    try:
        if zstd().get_frame_info(amendment).decompressed_size > len(prefix) + MOST_NEW_BYTES:
            raise ValueError("the amendment is too large")
        content = zstd().ZstdDecompressor(zstd().ZstdDict(prefix, is_raw=True).as_prefix, options).decompress(amendment)
    except zstd().ZstdError as error:
        raise ValueError("the amendment cannot be unpacked") from error
    return Layout.of(io.BytesIO(content)).viewed(content)


def append(file: BinaryIO, layout: Layout, present: Pointer, amendment: bytes) -> None:
    """Whatever a killed writer has left after the `present` amendment is written over."""
    start = max(present.end, layout.end)
    pointer = Pointer(start, start + len(amendment), xxhash.xxh3_64_intdigest(amendment))
    file.truncate(start)
    _write_durably(file, start, amendment)
    # The pointer lies within the first sector, which a disk writes whole or not at all.
    _write_durably(file, layout.head.index(str(present).encode()), str(pointer).encode())
    with suppress(OSError):  # those who watch the file's time must see this write too, and the system's clock is coarse
        os.utime(file.fileno(), ns=(time.time_ns(),) * 2)


def _write_durably(file: BinaryIO, place: int, content: bytes) -> None:
    file.seek(place)
    file.write(content)
    file.flush()
    os.fsync(file.fileno())
