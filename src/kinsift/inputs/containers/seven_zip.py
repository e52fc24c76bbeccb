"""The formats that 7-Zip's library reads for us, in memory."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import pybit7z
from pybit7z import BitException, BitProperty

from kinsift.errors import InputError
from kinsift.filetypes.filetype import LONGEST_HEAD_BYTES
from kinsift.inputs.containers.members import Members
from kinsift.inputs.options import WRONG_PASSWORD
from kinsift.inputs.walk import File

_HANDLERS = {"7z": "SevenZip", "zip": "Zip", "cab": "Cab", "nsis": "Nsis", "ole": "Compound", "iso": "Iso"}
_HANDLERS |= {"chm": "Chm", "vhd": "Vhd", "vhdx": "Vhdx", "mbr": "Mbr", "gpt": "GPT", "fat": "Fat", "ntfs": "Ntfs"}
# The library gives either one member or all. In a solid block, each single one costs all that lies before it.
_AT_ONCE_BYTES = 400 << 20
_USUAL_RATIO = 20  # an archive that expands no more than this is no bomb, and may take more memory
_UNSTATED_BYTES = 64 << 20  # a member that does not state its size, and is larger than this, is measured first
_STREAMED_METHODS = re.compile(r"((LZMA2?|PPMD|BZip2|Deflate|Copy|Delta|BCJ|ARMT?|PPC|SPARC|IA64|7zAES)(:\S+)?( |$))*")


@cache
def _library() -> Any:
    return pybit7z.Bit7zLibrary(pybit7z.default_lib7zip())


@dataclass(frozen=True)
class Entry:
    index: int
    name: str
    size: int | None
    encrypted: bool
    block: int | None  # members of one solid block share it


class _PastSize(InputError):
    """More came out than was allowed for."""


class Archive:
    def __init__(self, format: str, file: File, members: Members) -> None:
        self._members, self._passwords = members, members.passwords
        # Opening by name would let a RAR or CAB file pull in its neighbours, so only a split or huge one is opened so.
        is_by_name = isinstance(file.content, Path) and (file.size > _AT_ONCE_BYTES or bool(file.parts))
        self._source = str(file.content) if is_by_name else file.read()
        self._reader = self._opened(_handler(format, file.read(LONGEST_HEAD_BYTES)))
        self._output = self._most_output = 0
        if format in ("7z", "zip"):
            # The library keeps the interpreter's lock, so a callback from a decoder's own thread would wait for ever.
            self._reader.use_format_property("mt", pybit7z.BitPropVariant(False))
        self._reader.set_ratio_callback(self._note_output)
        self._reader.set_progress_callback(lambda _: self._output <= self._most_output)
        self._at_once_bytes = max(_AT_ONCE_BYTES, min(_USUAL_RATIO * file.size, members.limits.memory_bytes // 3))
        self._broken_blocks: dict[int | None, str] = {}

    def _opened(self, handler: Any) -> Any:
        for password in self._passwords:
            try:
                return pybit7z.BitArchiveReader(_library(), self._source, handler, password)
            except BitException as error:
                if not pybit7z.BitArchiveReader.is_header_encrypted(_library(), self._source, handler):
                    raise InputError("damaged or cut short: its list of members cannot be read") from error
        raise InputError(WRONG_PASSWORD)

    @property
    def packed_bytes(self) -> int:
        """Without whatever follows the archive."""
        return self._reader.archive_property(BitProperty.PhySize).get_uint64()

    @property
    def count(self) -> int:
        return self._reader.items_count()

    def entries(self) -> list[Entry]:
        items = map(self._reader.item_at, range(self.count))
        return [self._entry(item) for item in items if not item.is_dir()]

    def _entry(self, item: Any) -> Entry:
        size, block = item.item_property(BitProperty.Size), item.item_property(BitProperty.Block)
        return Entry(item.index(), _name(item.path()), _number(size), item.is_encrypted(), _number(block))

    def _is_solid(self, entries: list[Entry]) -> bool:
        blocks = [entry.block for entry in entries if entry.block is not None]
        return self._reader.is_solid() or len(set(blocks)) < len(blocks)

    def can_be_streamed(self) -> bool:
        return bool(_STREAMED_METHODS.fullmatch(self._reader.archive_property(BitProperty.Method).get_string()))

    def add(self, entries: list[Entry], is_companion: Callable[[str], bool] = lambda _: False) -> None:
        largest = self._members.limits.file_bytes
        self._members.charge(len(entries), _total(entry for entry in entries if (entry.size or 0) <= largest))
        solid = self._is_solid(entries)
        whole = self._all_at_once(entries) if solid and len(entries) > 1 else {}
        for entry in entries:
            read = partial(self._read, entry, whole, solid)
            self._members.add(entry.name, entry.size or 0, read, companion=is_companion(entry.name))

    def read_each(self, entries: list[Entry]) -> Iterator[tuple[str, bytes]]:
        """For what is no member itself, such as a disc's partitions."""
        for entry in entries:
            self._members.limits.check_file_size(entry.size or 0)
        self._members.charge(0, _total(entries))
        solid = self._is_solid(entries)
        whole = self._all_at_once(entries) if solid and len(entries) > 1 else {}
        for entry in entries:
            yield entry.name, self._read(entry, whole, solid)

    def _all_at_once(self, entries: list[Entry]) -> dict[str, bytes]:
        """By name, and so without those that share one. Empty if any member is damaged."""
        if _total(entries) <= self._at_once_bytes:
            with suppress(InputError):
                encrypted = any(entry.encrypted for entry in entries)
                whole = self._unlocked(self._reader.extract_to, self._at_once_bytes, encrypted)
                names = Counter(entry.name for entry in entries)
                return {_name(path): data for path, data in whole.items() if names[_name(path)] == 1}
            self._members.charge(0, self._output)
        return {}

    def _read(self, entry: Entry, whole: dict[str, bytes], solid: bool) -> bytes:
        data = whole.pop(entry.name, None)
        if data is None:
            data = self._extract(entry, solid)
        if entry.size is None:
            self._members.charge(0, len(data))
            self._members.limits.check_file_size(len(data))
        return data

    def _extract(self, entry: Entry, solid: bool) -> bytes:
        if entry.size == 0:
            return b""
        if solid and (reason := self._broken_blocks.get(entry.block)):
            raise InputError(reason)
        extract, limits = partial(self._reader.extract_to, entry.index), self._members.limits
        try:
            if entry.size is not None:
                most = limits.unpacked_bytes if solid else entry.size + _UNSTATED_BYTES
                data = self._unlocked(extract, most, entry.encrypted)
                self._members.charge(0, max(0, self._output - entry.size))
                return data
            with suppress(_PastSize):
                return self._unlocked(extract, _UNSTATED_BYTES, entry.encrypted)
            with suppress(_PastSize):
                self._unlocked(partial(self._reader.test_item, entry.index), limits.file_bytes, entry.encrypted)
            limits.check_file_size(self._output)
            return self._unlocked(extract, limits.file_bytes, entry.encrypted)
        except InputError as error:
            self._broken_blocks[entry.block] = str(error)
            self._members.charge(0, max(0, self._output - (entry.size or 0)))
            raise

    def _unlocked(self, work: Callable[[], Any], most_output: int, encrypted: bool) -> Any:
        """What `work` gives with the right password. The library stops once it has unpacked `most_output` bytes."""
        for password in self._passwords if encrypted else self._passwords[:1]:
            self._reader.set_password(password)
            self._output, self._most_output = 0, most_output
            try:
                result = work()
            except BitException as error:
                if self._output > most_output:
                    raise _PastSize("damaged: it is larger than the archive says") from error
                reason = f"damaged or unsupported ({str(error).rpartition(': ')[2].rstrip('.').lower()})"
            else:
                self._passwords = [password, *(other for other in self._passwords if other != password)]
                return result
        raise InputError(WRONG_PASSWORD if encrypted else reason)

    def _note_output(self, _: int, output: int) -> None:
        self._output = output

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *_: object) -> None:
        del self._reader  # its hold on our callbacks is a cycle that Python cannot collect


def open_archive(file: File, members: Members) -> None:
    format = str(file.origin.type)
    with Archive(format, file, members) as archive:
        members.check_count(archive.count)
        entries = archive.entries()
        if format == "7z" and _total(entries) > _AT_ONCE_BYTES and archive.can_be_streamed():
            from kinsift.inputs.containers.solid_7z import stream_7z

            stream_7z(file, members)
        else:
            archive.add(entries)


def _handler(format: str, head: bytes) -> Any:
    if format == "rar":
        return pybit7z.FormatRar5 if head.startswith(b"Rar!\x1a\x07\x01") else pybit7z.FormatRar
    # A disc with both file systems is read as UDF, as Windows reads it.
    if format == "iso" and re.search(rb"\0NSR0[23]\x01", head[0x8000:]):
        return pybit7z.FormatUdf
    return getattr(pybit7z, f"Format{_HANDLERS[format]}")


def _name(path: str) -> str:
    """The library spells paths as the system does, but an id is the same everywhere."""
    return path.replace(os.sep, "/") or "unnamed"


def _number(value: Any) -> int | None:
    if value.is_uint64():
        return value.get_uint64()
    return value.get_int64() if value.is_int64() else None


def _total(entries: Iterable[Entry]) -> int:
    return sum(entry.size or 0 for entry in entries)
