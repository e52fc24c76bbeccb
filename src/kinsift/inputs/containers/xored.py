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
# For longer keys: what a little-endian header is sure to hold, and by its class, where it states its own size.
_ELF_HEADER = dict(enumerate(b"\x7fELF?\1\1?" + bytes(8) + b"?\0?\0\1\0\0\0"))
_ELF_SIZES = {1: (40, 52), 2: (52, 64)}
# The first two bytes with the key cancelled. At 16 they meet an ELF file's type, which is 2 or 3.
_SEARCHES = {b"MZ": _PE_DISTANCES, b"\x7fE": tuple(_ELF_KEY_LENGTHS), b"\x7dE": (16,), b"\x7cE": (16,)}
_HEAD_BYTES = 1024
_SHORTEST_PROGRAM = 128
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
        if (
            start + _SHORTEST_PROGRAM <= len(data)
            and start not in found
            and not data.startswith((b"MZ", _ELF_MAGIC), start)
        ):
            key = _pe_key(data, start) if distance in _PE_ZEROS else _elf_key(data, start, distance)
            if key:
                found.add(start)
                yield start, key


def _likely_headers(data: bytes) -> Iterator[tuple[int, int]]:
    """The places whose first two bytes are right at some distance, and that distance."""
    for first in range(0, len(data) - _SHORTEST_PROGRAM, _BLOCK_BYTES):
        block = data[first : first + _BLOCK_BYTES + _PE_ZEROS.stop + 2]
        # Pairs of bytes from even and from odd places. Both are aligned, and so several times as quick to compare.
        pairs = [np.frombuffer(shifted, "<u2", len(shifted) // 2) for shifted in (block, block[1:])]
        count = len(pairs[1]) - _PE_ZEROS.stop // 2
        for magic, distances in _SEARCHES.items():
            for parity in (0, 1):
                keys = pairs[parity][:count] ^ np.uint16(int.from_bytes(magic, "little"))
                for distance in distances:
                    ahead, their_parity = divmod(parity + distance, 2)
                    for place in (keys == pairs[their_parity][ahead : ahead + count]).nonzero()[0].tolist():
                        yield first + 2 * place + parity, distance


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
    if distance in _ELF_KEY_LENGTHS:
        key = _key_shown(data, start, _ELF_ZEROS.start, _ELF_KEY_LENGTHS[distance])
        if key[2] ^ data[start + 2] == _ELF_MAGIC[2] and key[3] ^ data[start + 3] == _ELF_MAGIC[3]:
            return key
    is_likely = data[start + 3] ^ data[start + 3 + distance] == _ELF_MAGIC[3]
    return _long_elf_key(data[start : start + _SHORTEST_PROGRAM], distance) if is_likely else None


def _long_elf_key(header: bytes, length: int) -> bytes | None:
    for elf_class, (size_field, size) in _ELF_SIZES.items():
        known = {place: byte for place, byte in _ELF_HEADER.items() if byte != ord("?")} | {4: elf_class}
        shown = {place % length: header[place] ^ byte for place, byte in known.items()}
        key = bytes(shown[place] for place in range(length))
        plain = _xored(header, key)
        if plain[size_field] == size and all(plain[place] == byte for place, byte in known.items()):
            return key
    return None


def _key_shown(data: bytes, start: int, first_zero: int, length: int) -> bytes:
    """As it stands at the header's start."""
    shown, turn = data[start + first_zero : start + first_zero + length], -first_zero % length
    return shown[turn:] + shown[:turn]


def _xored(data: bytes | memoryview, key: bytes) -> bytes:
    stream = key * (len(data) // len(key) + 1)
    return (np.frombuffer(data, np.uint8) ^ np.frombuffer(stream, np.uint8, len(data))).tobytes()
