"""The structure of a zip file (PKWARE's APPNOTE, section 4), read as leniently as Android and Java read it."""

from __future__ import annotations

import io
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from kinsift.filetypes.layout import DamagedFile

STORED, DEFLATED = 0, 8
LOCAL_HEADER = b"PK\3\4"
_ENTRY, _END, _ZIP64_END = b"PK\1\2", b"PK\5\6", b"PK\6\6"
_LOCAL_BYTES, _ENTRY_BYTES, _END_BYTES, _ZIP64_TRAILER_BYTES = 30, 46, 22, 76
_ENTRY_FIELDS = struct.Struct("<8x2H4x3I3H8xI")
_LONGEST_DESCRIPTOR = 24  # of sizes and checksum, which may follow a member's data
_ENCRYPTED, _UTF8 = 1, 0x800
_IN_ZIP64 = 0xFFFFFFFF
_BLOCK_BYTES = 1 << 20
_MOST_DIRECTORY_BYTES = 1 << 30
_MOST_TRAILERS = 4096
_LONGEST_COMMENT = 0xFFFF
_SHORTEST_STRAY = 64


class ZipEntry(NamedTuple):
    name: str
    header: int  # the offset of its local header in the file
    method: int
    is_encrypted: bool
    checksum: int
    packed_size: int
    size: int


@dataclass(frozen=True)
class Directory:
    place: range
    shift: int  # an offset in the file, less the one that the archive states
    end: int  # of the archive


@dataclass(frozen=True)
class Zip:
    """One of the archives in a file."""

    directory: Directory
    entries: list[ZipEntry]

    @property
    def extent(self) -> range:
        headers = (entry.header for entry in self.entries if entry.header >= 0)
        return range(min([self.directory.place.start, *headers]), self.directory.end)

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.entries]


class ZipFile:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.size = stream, stream.seek(0, io.SEEK_END)

    def read(self, offset: int, size: int) -> bytes:
        if not 0 <= offset < self.size:
            return b""
        self._stream.seek(offset)
        return self._stream.read(min(size, self.size - offset))

    def archives(self, check_count: Callable[[int], None]) -> Iterator[Zip]:
        """From the last to the first. Listing millions of members takes long, so `check_count` hears of them first."""
        end, count = self.size, 0
        for _ in range(_MOST_TRAILERS):
            if (trailer := self._last_trailer(end)) is None:
                break
            end = trailer
            if directory := self.directory(trailer):
                table = self.read(directory.place.start, len(directory.place))
                check_count(count := count + table.count(_ENTRY))
                archive = Zip(directory, list(_entries(table, directory.shift)))
                yield archive
                end = archive.extent.start

    def _last_trailer(self, end: int) -> int | None:
        for stop in range(end, 0, -_BLOCK_BYTES):
            start = max(stop - _BLOCK_BYTES, 0)
            if (place := self.read(start, min(stop + len(_END) - 1, end) - start).rfind(_END)) >= 0:
                return start + place
        return None

    def directory(self, trailer: int) -> Directory | None:
        """Java finds it by its size, which allows for bytes in front, and Android by its offset."""
        if len(record := self.read(trailer, _END_BYTES)) < _END_BYTES:
            return None
        size, offset, comment = struct.unpack("<12xIIH", record)
        end, stop = min(trailer + _END_BYTES + comment, self.size), trailer
        if (wide := self.read(trailer - _ZIP64_TRAILER_BYTES, 56)).startswith(_ZIP64_END):
            stop -= _ZIP64_TRAILER_BYTES
            size, offset = struct.unpack("<40xQQ", wide)
        if not size and not offset:
            return Directory(range(stop, stop), 0, end)
        for start in stop - size, offset:
            if 0 < stop - start <= _MOST_DIRECTORY_BYTES and self.read(start, 4) == _ENTRY:
                return Directory(range(start, stop), start - offset, end)
        return None

    def data_start(self, entry: ZipEntry) -> int:
        header = self.read(entry.header, _LOCAL_BYTES)
        if len(header) < _LOCAL_BYTES or not header.startswith(LOCAL_HEADER):
            raise DamagedFile("cut short or damaged zip file: a member is not where the directory says")
        return entry.header + _LOCAL_BYTES + sum(struct.unpack("<26xHH", header))

    def blocks(self, entry: ZipEntry) -> Iterator[bytes]:
        """Of a member that is stored, or else deflated. A deflated one ends by itself, whatever its stated sizes."""
        start = self.data_start(entry)
        if entry.method == STORED:
            return self._stored(start, self._stored_size(start, entry))
        return self._inflated(start)

    def _stored_size(self, start: int, entry: ZipEntry) -> int:
        """Where the two sizes differ, Java takes the packed one and Android the other."""
        if entry.size == entry.packed_size or start + entry.packed_size > self.size:
            return entry.size
        checksum = 0
        for block in self._stored(start, entry.packed_size):
            checksum = zlib.crc32(block, checksum)
        return entry.packed_size if checksum == entry.checksum or start + entry.size > self.size else entry.size

    def _stored(self, start: int, size: int) -> Iterator[bytes]:
        if start + size > self.size:
            raise DamagedFile("cut short or damaged zip file: a member runs past its end")
        for offset in range(0, size, _BLOCK_BYTES):
            yield self.read(start + offset, min(_BLOCK_BYTES, size - offset))

    def _inflated(self, start: int) -> Iterator[bytes]:
        inflater, wanted = zlib.decompressobj(-zlib.MAX_WBITS), 1 << 12
        while not inflater.eof:
            packed = inflater.unconsumed_tail
            if not packed:
                packed = self.read(start, wanted)
                start, wanted = start + len(packed), min(4 * wanted, _BLOCK_BYTES)
            try:
                block = inflater.decompress(packed, _BLOCK_BYTES)
            except zlib.error as error:
                raise DamagedFile("cut short or damaged zip file: a member cannot be inflated") from error
            if not (block or packed or inflater.eof):
                raise DamagedFile("cut short or damaged zip file: a member runs past its end")
            yield block

    def strays(self, archives: list[Zip]) -> list[range]:
        """The stretches of the file that belong to no member and no directory."""
        taken = [(archive.directory.place.start, archive.directory.end) for archive in archives]
        for entry in (entry for archive in archives for entry in archive.entries):
            if self.read(entry.header, _LOCAL_BYTES).startswith(LOCAL_HEADER):
                taken.append((entry.header, self.data_start(entry) + entry.packed_size))
        strays, reached = [], 0
        for start, stop in [*sorted(taken), (self.size, self.size)]:
            if start - reached >= _LONGEST_DESCRIPTOR + _SHORTEST_STRAY:
                strays.append(range(reached, start))
            reached = max(reached, stop)
        return strays


def ends_as_zip(data: bytes) -> bool:
    trailer = data.rfind(_END, -_END_BYTES - _LONGEST_COMMENT)
    return trailer >= 0 and zip_extent(data, trailer) is not None


def zip_extent(data: bytes, trailer: int) -> range | None:
    """Of the archive that ends in the record at `trailer`, from its first listed member on."""
    directory = ZipFile(io.BytesIO(data)).directory(trailer)
    if not directory or len(directory.place) < _ENTRY_BYTES:
        return None
    start = directory.shift + struct.unpack_from("<42xI", data, directory.place.start)[0]
    is_sound = 0 <= start < directory.place.start and data.startswith(LOCAL_HEADER, start)
    return range(start, directory.end) if is_sound else None


def _entries(table: bytes, shift: int) -> Iterator[ZipEntry]:
    """The versions, the disc numbers and the stated count of entries play no part."""
    place = 0
    while table.startswith(_ENTRY, place) and place + _ENTRY_BYTES <= len(table):
        flags, method, checksum, packed_size, size, *lengths, header = _ENTRY_FIELDS.unpack_from(table, place)
        name_end = place + _ENTRY_BYTES + lengths[0]
        name = table[place + _ENTRY_BYTES : name_end].decode("utf-8" if flags & _UTF8 else "cp437", "replace")
        if _IN_ZIP64 in (size, packed_size, header):
            size, packed_size, header = _widened([size, packed_size, header], table[name_end : name_end + lengths[1]])
        yield ZipEntry(name, header + shift, method, bool(flags & _ENCRYPTED), checksum, packed_size, size)
        place += _ENTRY_BYTES + sum(lengths)
    if table.find(_ENTRY, place) >= 0:
        raise DamagedFile("cut short or damaged zip file: its directory breaks off")


def _widened(numbers: list[int], extra: bytes) -> list[int]:
    """The extra field of kind 1 holds, in order, the numbers that do not fit 32 bits."""
    place = 0
    while place + 4 <= len(extra):
        kind, length = struct.unpack_from("<HH", extra, place)
        if kind == 1:
            field = extra[place + 4 : place + 4 + length]
            wide = iter(struct.unpack_from(f"<{len(field) // 8}Q", field))
            return [next(wide, number) if number == _IN_ZIP64 else number for number in numbers]
        place += 4 + length
    return numbers
