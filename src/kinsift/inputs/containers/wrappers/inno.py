"""Inno Setup installers, from version 5.1.5.

The script's layout changes with nearly every release, and only the files are needed. So just the table of where they
lie is parsed, and each file's checksum tells which of the known filters was applied to it.
"""

from __future__ import annotations

import bz2
import hashlib
import lzma
import re
import struct
import zlib
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from kinsift.errors import InputError
from kinsift.inputs.containers.compression import Decompressed
from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File

_OFFSETS = re.compile(rb"rDlPtS\xcd\xe6\xd7\x7b\x0b\x2a|nS5W7dT\x83\xaa\x1b\x0f\x6a")
_VERSION = re.compile(rb"\((\d+)\.(\d+)\.(\d+)")
_ID_BYTES = 64
_CHUNK = b"zlb\x1a"
_PAGE_BYTES = 4096
_FILTER_BLOCK_BYTES = 1 << 16
_CALL = re.compile(rb"(?s)[\xe8\xe9](....)")
_DESTINATION = re.compile(rb"(?s)\0\0\0\0(?=[\x05-\xff][\0\x01]\0\0\{)")
# A file's strings, from its destination on, and the size of the hash and method by which it may be verified.
_FILE_ENTRY, _LATER_FILE_ENTRY = (9, 0), (15, 33)
_WINDOWS_VERSIONS_BYTES = 20
_LARGEST_DICTIONARY = 1 << 30


@dataclass(frozen=True, order=True)
class _Location:
    chunk: int
    offset: int  # in the unpacked chunk
    size: int
    chunk_size: int
    checksum: bytes  # MD5, SHA-1 or SHA-256, and then whatever follows it


def open_inno(file: File, members: Members) -> None:
    data = file.read()
    if not (offsets := _offsets(data)):
        return
    setup, chunks = offsets
    if not (stated := _VERSION.search(data, setup, setup + _ID_BYTES)):
        raise InputError("damaged or cut short: its setup data is missing")
    version = tuple(map(int, stated.groups()))
    script, end = _block(data, setup + _ID_BYTES, members)
    table, _ = _block(data, end, members)
    if not chunks:  # they lie in .bin files beside the installer
        return
    locations = _locations(table, version, memoryview(data)[chunks:])
    by_number = _names(script, version)
    names = {location: by_number.get(number, f"file-{number + 1}") for number, location in enumerate(locations)}
    members.charge(len(locations), 0)
    for chunk, run in groupby(sorted(locations), lambda location: location.chunk):
        _add_chunk(memoryview(data)[chunks + chunk + len(_CHUNK) :], list(run), names, members)


def _offsets(data: bytes) -> tuple[int, int] | None:
    """Of the setup data and of the chunks. The loader holds the table's signature too, but not its checksum."""
    for match in _OFFSETS.finditer(data):
        table = data[match.start() : match.start() + 64]
        layout = struct.Struct("<32xIII" if table[12:13] == b"\x01" else "<40xQQ4xI")
        if len(table) >= layout.size:
            setup, chunks, checksum = layout.unpack_from(table)
            if checksum == zlib.crc32(table[: layout.size - 4]):
                return setup, chunks
    return None


def _block(data: bytes, start: int, members: Members) -> tuple[bytes, int]:
    """Its content and its end. From version 6.5, the settings for encryption come first, and later sizes are longer."""
    for place in range(start, start + 128):
        for header in (struct.Struct("<II?"), struct.Struct("<IQ?")):
            checksum, size, is_compressed = header.unpack_from(data, place)
            first = place + header.size
            if checksum == zlib.crc32(data[place + 4 : first]) and first + size <= len(data):
                pages = range(first + 4, first + size, _PAGE_BYTES + 4)  # each follows its checksum
                content = b"".join(data[page : min(page + _PAGE_BYTES, first + size)] for page in pages)
                if is_compressed:
                    content = Decompressed(_lzma1(content), content[5:]).read(members.limits.file_bytes)
                members.charge(0, len(content))
                return content, first + size
    raise InputError("damaged: its setup data cannot be read")


def _locations(table: bytes, version: tuple[int, ...], chunks: memoryview) -> list[_Location]:
    """An entry's length is the shortest with which every entry points at a chunk."""
    entry = struct.Struct("<8xQQQQ32s" if version >= (6, 5, 2) else "<8xIQQQ32s")
    for length in range(entry.size, entry.size + 32):
        places = range(0, len(table), length)
        if len(table) % length == 0 and all(
            chunks[entry.unpack_from(table, place)[0] :][: len(_CHUNK)] == _CHUNK
            and 0 < entry.unpack_from(table, place)[3] + 1 <= len(chunks)
            for place in places
        ):
            return [_Location(*entry.unpack_from(table, place)) for place in places]
    raise InputError("damaged: its table of files cannot be read")


def _names(script: bytes, version: tuple[int, ...]) -> dict[int, str]:
    """By the file's number, from entries with no source and a destination such as {app}\\a.exe."""
    names: dict[int, str] = {}
    strings, verification_bytes = _LATER_FILE_ENTRY if version >= (6, 5, 0) else _FILE_ENTRY
    for match in _DESTINATION.finditer(script) if version >= (5, 2, 5) else ():
        place, texts = match.end(), []
        for _ in range(strings):
            length = int.from_bytes(script[place : place + 4], "little")
            texts.append(script[place + 4 : place + 4 + min(length, 512)])
            place += 4 + length
        place += verification_bytes + _WINDOWS_VERSIONS_BYTES
        if place + 4 <= len(script):
            name = texts[0].decode("utf-16le" if b"\0" in texts[0] else "cp1252", "replace")
            if "\\" in name:
                names.setdefault(int.from_bytes(script[place : place + 4], "little"), name.replace("\\", "/"))
    return names


def _add_chunk(chunk: memoryview, locations: list[_Location], names: dict[_Location, str], members: Members) -> None:
    stream = _Chunk(chunk[: locations[0].chunk_size], max(each.offset + each.size for each in locations))
    members.charge(0, stream.size)
    for location in locations:
        members.add(names[location], location.size, partial(stream.read, location))


class _Chunk:
    """Gives its files in order."""

    def __init__(self, packed: memoryview, size: int) -> None:
        self.size, self._packed, self._position = size, packed, 0
        self._stream: Decompressed | None = None

    def read(self, location: _Location) -> bytes:
        if len(self._packed) == self.size and (data := _checked(self._stored(location), location)) is not None:
            return data
        try:
            self._stream = self._stream or _decompressed(self._packed)
            self._position += self._stream.skip(location.offset - self._position)
            content = self._stream.read(location.size)
            self._position += len(content)
            data = _checked(content, location)
        except (InputError, lzma.LZMAError, IndexError):
            data = None
        if data is None:
            raise InputError("damaged, or encrypted with the installer's own password")
        return data

    def _stored(self, location: _Location) -> bytes:
        return bytes(self._packed[location.offset : location.offset + location.size])


def _decompressed(packed: memoryview) -> Decompressed:
    """The script names the method, but each begins in its own way."""
    if packed[:3] == b"BZh":
        return Decompressed(bz2.BZ2Decompressor(), packed)
    if packed[0] == 0x78:
        return Decompressed(zlib.decompressobj(), packed)
    if packed[0] > 40:
        return Decompressed(_lzma1(bytes(packed[:5])), packed[5:])
    dictionary = min((2 | packed[0] & 1) << (packed[0] // 2 + 11), _LARGEST_DICTIONARY)
    return Decompressed(_raw_lzma(id=lzma.FILTER_LZMA2, dict_size=dictionary), packed[1:])


def _lzma1(head: bytes) -> Any:
    properties, dictionary = struct.unpack_from("<BI", head.ljust(5))
    literals = {"lc": properties % 9, "lp": properties // 9 % 5, "pb": properties // 45}
    return _raw_lzma(id=lzma.FILTER_LZMA1, dict_size=min(dictionary, _LARGEST_DICTIONARY), **literals)


def _raw_lzma(**settings: int) -> Any:
    return lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[settings])


def _checked(content: bytes, location: _Location) -> bytes | None:
    """The file as it was before any filter, or None if nothing matches its checksum."""
    for restore in (bytes, partial(_restore_calls, flips_sign=True), _restore_calls, _restore_old_calls):
        data = restore(content)
        digests = (hashlib.new(name, data, usedforsecurity=False).digest() for name in ("sha256", "sha1", "md5"))
        if any(map(location.checksum.startswith, digests)):
            return data
    return None


def _restore_calls(content: bytes, flips_sign: bool = False) -> bytes:
    """From version 5.2, the low 24 bits of each near call and jump are stored as an absolute address."""
    data = bytearray(content)
    for block in range(0, len(content), _FILTER_BLOCK_BYTES):
        for call in _CALL.finditer(content, block, block + _FILTER_BLOCK_BYTES):
            start, end = call.span(1)
            if content[end - 1] in (0, 0xFF):
                distance = int.from_bytes(content[start : end - 1], "little") - end & 0xFFFFFF
                data[start : end - 1] = distance.to_bytes(3, "little")
                data[end - 1] ^= 0xFF if flips_sign and distance & 0x800000 else 0
    return bytes(data)


def _restore_old_calls(content: bytes) -> bytes:
    def relative(call: re.Match[bytes]) -> bytes:
        return call[0][:1] + (int.from_bytes(call[1], "little") - call.end() & 0xFFFFFFFF).to_bytes(4, "little")

    return _CALL.sub(relative, content)
