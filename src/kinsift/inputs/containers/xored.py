"""Programs under a short repeating XOR key, anywhere in a file. Their headers hold zeros, and there the key shows.

Where a distance is a multiple of the key's length, the key cancels between two bytes that far apart. So a header's
first byte, XORed with a zero of that header, is itself again.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from kinsift.filetypes.identify import layout_of
from kinsift.inputs.containers.carving import Span

_PE_ZEROS = range(0x1C, 0x3C)
_PE_DISTANCES = (32, 39, 40, 42, 44, 45, 48)  # into those zeros; every length up to 16 divides one
_ELF_MAGIC = b"\x7fELF"
_ELF_ZEROS = range(8, 16)
_ELF_KEY_LENGTHS = {8: 8, 10: 5, 12: 6, 14: 7}  # by the distance; every length up to 8 divides one
_HEAD_BYTES = 1024
_BLOCK_BYTES = 1 << 17  # stays in the processor's cache for all the distances
_MOST_TRIES = 20_000
_MOST_PROGRAMS = 16


def xored_programs(data: bytes) -> list[Span]:
    spans = []
    for start, key in islice(_keys(data), _MOST_PROGRAMS):
        plain = _xored(memoryview(data)[start:], key)
        if (layout := layout_of(plain)) and layout.size <= len(plain):
            spans.append(Span(start, start + layout.size, None, layout.is_library, decoded=plain[: layout.size]))
    return spans


def _keys(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Where each header starts, and its key."""
    found = set()
    for start, distance in islice(_likely_headers(data), _MOST_TRIES):
        if start not in found and not data.startswith((b"MZ", _ELF_MAGIC), start):
            key = _pe_key(data, start) if distance in _PE_ZEROS else _elf_key(data, start, distance)
            if key:
                found.add(start)
                yield start, key


def _likely_headers(data: bytes) -> Iterator[tuple[int, int]]:
    """The places whose first two bytes are right at some distance, and that distance."""
    memory, last = np.frombuffer(data, np.uint8), len(data) - _HEAD_BYTES // 2
    searches = [(b"MZ", distance) for distance in _PE_DISTANCES] + [(_ELF_MAGIC, each) for each in _ELF_KEY_LENGTHS]
    for first in range(0, last, _BLOCK_BYTES):
        end = min(first + _BLOCK_BYTES, last) + 1
        for magic, distance in searches:
            cancelled = memory[first:end] ^ memory[first + distance : end + distance]
            matches = cancelled[:-1] == magic[0]
            matches &= cancelled[1:] == magic[1]
            for place in matches.nonzero()[0].tolist():
                yield first + place, distance


def _pe_key(data: bytes, start: int) -> bytes | None:
    shown = data[start + _PE_ZEROS.start : start + _PE_ZEROS.stop]
    repeat = shown.find(shown[:8], 1)
    length = repeat if repeat > 0 else len(shown)
    key = _key_shown(data, start, _PE_ZEROS.start, length)
    if data[start + 0x3F] != key[0x3F % length]:  # the high byte of the PE header's place
        return None
    head = _xored(data[start : start + _HEAD_BYTES], key)
    return key if head.startswith(b"PE\0\0", int.from_bytes(head[0x3C:0x40], "little")) else None


def _elf_key(data: bytes, start: int, distance: int) -> bytes | None:
    key = _key_shown(data, start, _ELF_ZEROS.start, _ELF_KEY_LENGTHS[distance])
    return key if _xored(data[start : start + len(_ELF_MAGIC)], key) == _ELF_MAGIC else None


def _key_shown(data: bytes, start: int, first_zero: int, length: int) -> bytes:
    """As it stands at the header's start."""
    shown, turn = data[start + first_zero : start + first_zero + length], -first_zero % length
    return shown[turn:] + shown[:turn]


def _xored(data: bytes | memoryview, key: bytes) -> bytes:
    stream = key * (len(data) // len(key) + 1)
    return (np.frombuffer(data, np.uint8) ^ np.frombuffer(stream, np.uint8, len(data))).tobytes()
