"""The tables of a PE file, read from its mapped image as Windows reads them.

Windows ignores most of the sizes that a file states for them, so only what a table really takes up is set aside.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, integers, pairs
from kinsift.programs.native.image import Image
from kinsift.programs.ordinals import ordinal_name

IMPORT_BYTES, DELAY_IMPORT_BYTES, EXPORT_BYTES, DEBUG_BYTES = 20, 32, 40, 28
LONGEST_NOTE = 1 << 16  # bytes of debug data, a version resource or a manifest
_LONGEST_NAME = 4096
_MOST_LIBRARIES, _MOST_NAMES, _MOST_DEBUG_ENTRIES, _MOST_NOTES = 4096, 1 << 17, 32, 64
_NAMING_RESOURCES = (16, 24)  # version and manifest
_SUBFOLDER = 1 << 31
_CODE_VIEW, _LAST_DEBUG_TYPE = 2, 21
_PATH_IN_CODE_VIEW = {b"RSDS": 24, b"NB10": 16}
_CHAINED = 0x20  # UNW_FLAG_CHAININFO in the first byte of the unwind information
_NAME = re.compile(rb"[^\0]*")
_HINT_AND_NAME = re.compile(rb"\0{2,5}([A-Za-z_?@][!-~]*)(?=\0)")


class Tables:
    """Reads from `memory`, which includes the headers, and notes in `image` what it finds."""

    def __init__(self, image: Image, memory: Image) -> None:
        self.image, self.memory = image, memory

    def _fields(self, layout: str, address: int) -> tuple[int, ...]:
        """Past the bytes that the file holds, memory is zeros."""
        size = struct.calcsize(layout)
        return struct.unpack(layout, bytes(self.memory.read(address, size)).ljust(size, b"\0"))

    def _name(self, address: int, lead: int = 0) -> str:
        """It is set aside, with the `lead` bytes before it."""
        match = _NAME.match(self.memory.read(address + lead, _LONGEST_NAME))
        name = match[0].decode(errors="replace") if match else ""
        if name:
            self._set_aside(address, lead + len(name) + 1)
        return name

    def _set_aside(self, address: int, size: int) -> None:
        if not address <= (self.image.entry or -1) < address + size:
            self.image.metadata.append((address, address + size))

    def has_imports(self, address: int) -> bool:
        library = self._fields("<12xI", address)[0] if address else 0
        return bool(library and re.match(rb"[!-~][ -~]+\0", self.memory.read(library, 260)))

    def read_imports(self, address: int) -> None:
        for place in range(address, address + IMPORT_BYTES * _MOST_LIBRARIES, IMPORT_BYTES) if address else ():
            lookups, library, slots = self._fields("<I8xII", place)
            if not (library and slots):
                break
            self._set_aside(place, 2 * IMPORT_BYTES)
            self._read_library(library, lookups if lookups and len(self.memory.read(lookups, 1)) else slots, slots)

    def read_delay_imports(self, address: int) -> None:
        end = address + DELAY_IMPORT_BYTES * _MOST_LIBRARIES
        for place in range(address, end, DELAY_IMPORT_BYTES) if address else ():
            is_relative, library, slots, lookups = self._fields("<II4xII", place)
            if is_relative != 1 or not (library and slots and lookups):
                break
            self._read_library(library, lookups, slots)

    def _read_library(self, library_address: int, lookups: int, slots: int) -> None:
        image, library = self.image, self._name(library_address)
        if not library:
            return
        image.exports.add(library)
        by_ordinal = 1 << 8 * image.word - 1
        entries = list(islice(self._words(lookups), _MOST_NAMES - len(image.slots)))
        # In memory, the slots hold addresses. Borland's linkers keep no second table, but list the names in order.
        if lookups == slots and any(image.span <= entry < by_ordinal for entry in entries):
            entries = list(islice(self._names_after(library_address + len(library)), len(entries)))
        for number, entry in enumerate(entries):
            symbol = ordinal_name(library, entry & 0xFFFF) if entry & by_ordinal else self._name(entry, lead=2)
            if symbol:
                image.slots[slots + number * image.word] = symbol
        for table in {lookups, slots}:
            self._set_aside(table, (len(entries) + 1) * image.word)

    def _words(self, address: int) -> Iterator[int]:
        """Up to the first zero."""
        word = self.image.word
        table = self.memory.read(address, _MOST_NAMES * word)
        for (value,) in struct.iter_unpack("<Q" if word == 8 else "<I", table[: len(table) // word * word]):
            if not value:
                return
            yield value

    def _names_after(self, address: int) -> Iterator[int]:
        while match := _HINT_AND_NAME.match(self.memory.read(address, _LONGEST_NAME)):
            yield address + match.start(1) - 2
            address += match.end()

    def read_exports(self, address: int, stated_size: int) -> NDArray[np.int64]:
        """The addresses of what is exported."""
        if not address or len(self.memory.read(address, EXPORT_BYTES)) < EXPORT_BYTES:
            return integers()
        own_name, count, name_count, functions, names, ordinals = self._fields("<12xI4x5I", address)
        if max(count, name_count) > _MOST_NAMES:
            return integers()
        self.image.own_names.add(self._name(own_name) if own_name else "")
        self.image.exports.update(map(self._name, self.memory.numbers(names, name_count, "u4").tolist()))
        for table, size in (address, EXPORT_BYTES), (functions, 4 * count), (names, 4 * name_count):
            self._set_aside(table, size)
        self._set_aside(ordinals, 2 * name_count)
        exported = self.memory.numbers(functions, count, "u4")
        # An address within the directory is that of a name in another library.
        is_forwarded = (exported >= address) & (exported < address + stated_size) & ~self.image.is_code(exported)
        for forwarder in exported[is_forwarded].tolist():
            self._name(forwarder)
        return exported[(exported > 0) & ~is_forwarded]

    def read_debug(self, address: int, size: int) -> None:
        count = min(size // DEBUG_BYTES, _MOST_DEBUG_ENTRIES) if address else 0
        for place in range(address, address + count * DEBUG_BYTES, DEBUG_BYTES):
            reserved, kind, length, start = self._fields("<I8x3I", place)
            if reserved or kind > _LAST_DEBUG_TYPE:
                break
            self._set_aside(place, DEBUG_BYTES)
            if start and length <= LONGEST_NOTE:
                self._set_aside(start, length)
            if kind == _CODE_VIEW and (lead := _PATH_IN_CODE_VIEW.get(bytes(self.memory.read(start, 4)))):
                self.image.own_names.add(self._name(start, lead))

    def read_resources(self, root: int) -> None:
        """Set aside those that name the program. The tree's levels are type, name and language."""
        entries = [entry for kind, entry in self._folder(root, 0) if kind in _NAMING_RESOURCES] if root else []
        for _ in range(2):
            folders = [entry - _SUBFOLDER for entry in entries[:_MOST_NOTES] if entry & _SUBFOLDER]
            entries = [entry for folder in folders for _, entry in self._folder(root, folder)]
        for entry in entries[:_MOST_NOTES]:
            start, size = self._fields("<II", root + entry)
            self._set_aside(start, min(size, LONGEST_NOTE))

    def _folder(self, root: int, offset: int) -> list[tuple[int, int]]:
        count = sum(self._fields("<12xHH", root + offset))
        numbers = self.memory.numbers(root + offset + 16, 2 * min(count, _MOST_LIBRARIES), "u4").tolist()
        return list(zip(numbers[::2], numbers[1::2], strict=False))

    def callbacks(self, tls: int) -> NDArray[np.int64]:
        """The functions that run before the entry point."""
        (table,) = self._fields("<24xQ" if self.image.word == 8 else "<12xI", tls) if tls else (0,)
        addresses = islice(self._words(self.image.offset(table)), _MOST_NOTES) if table else ()
        return self.image.offsets(np.array(list(addresses), np.uint64))

    def read_unwind_table(self, address: int, size: int) -> None:
        image = self.image
        if not address or image.architecture == "x86":
            return
        columns = 2 if image.architecture == "arm64" else 3
        table = self.memory.numbers(address, size // 4, "u4")
        table = table[: len(table) // columns * columns].reshape(-1, columns)
        is_entry = image.is_code(table[:, 0])
        if not is_entry.any():
            return
        self._set_aside(address, 4 * columns * (int(np.flatnonzero(is_entry)[-1]) + 1))
        if image.architecture == "arm64":
            image.starts = distinct(image.starts, table[:, 0])
        else:
            self._read_x64_functions(*table[is_entry].T)

    def _read_x64_functions(self, begin: NDArray, end: NDArray, unwind: NDArray) -> None:
        image = self.image
        image.extents = np.column_stack([begin, end])[(end > begin) & (end <= image.span)]
        # A part of a function has unwind information that ends in the entry of the part it continues.
        owner = begin
        for _ in range(32):
            head = image.gather(unwind, "u4")
            indirect = unwind & 1 == 1
            chained = indirect | (head & _CHAINED != 0)
            if not chained.any():
                break
            parent = np.where(indirect, unwind - 1, unwind + 4 + 2 * ((head >> 16 & 0xFF) + 1 & ~1))
            owner = np.where(chained, image.gather(parent, "u4"), owner)
            unwind = np.where(chained, image.gather(parent + 8, "u4"), unwind)
        image.fragments = np.column_stack([begin, owner])[owner != begin]

    def relocated_places(self, address: int, size: int) -> NDArray[np.int64]:
        table = self.memory.read(address, size if address else 0)
        pages, counts = pairs(relocation_blocks(table)).T
        entries = np.frombuffer(table, "<u2", counts.sum())
        self._set_aside(address, entries.nbytes)
        is_pointer = entries >> 12 == (10 if self.image.word == 8 else 3)
        is_pointer[((np.cumsum(counts) - counts)[:, None] + np.arange(4)).ravel()] = False
        return distinct((np.repeat(pages, counts) + (entries & 0xFFF))[is_pointer])


def relocation_blocks(table: memoryview) -> Iterator[tuple[int, int]]:
    """The page of each, and its length in words of two bytes."""
    position = 0
    while position + 8 <= len(table):
        page, length = struct.unpack_from("<II", table, position)
        if length < 8 or length % 2 or position + length > len(table):
            return
        yield page, length // 2
        position += length
