"""Put back the tables that UPX takes out of a PE file: imports, relocations, exports, resources and debug entries."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from kinsift.filetypes.pe import DEBUG, EXPORTS, IMPORTS, RELOCATIONS, RESOURCES, PeHeaders
from kinsift.programs.program import UnreadableProgram, check_limit

MAX_ENTRIES = 200_000  # of imports, exports or resources
MAX_RELOCATIONS = 8_000_000
_BY_NAME, _BY_ORDINAL = 1, 0xFF
_LONGEST_NAME = 4096
_SUBDIRECTORY = 0x80000000
# By their type: the path of the symbol file, and the linker's list of the parts of each section.
_DEBUG_RECORDS = {
    2: re.compile(rb"RSDS.{16}..\0\0[^\0]{1,512}\.pdb\0", re.DOTALL | re.IGNORECASE),
    13: re.compile(rb"(?:GCTL|\0[IOU]GP|\0{4})(?:.{8}[.A-Za-z_][!-~]{1,64}\0{1,4}){4,}", re.DOTALL),
}
_FIRST_PART = re.compile(rb"\.text(?:\$\w+)?\0")


class Tables:
    """`content` is the original's memory from its first section on, and is changed in place."""

    def __init__(self, content: bytearray, original: PeHeaders, data: bytes, packed: PeHeaders) -> None:
        self.content, self.original, self.data, self.packed = content, original, data, packed
        self.lowest = original.sections[0].address
        self.directories = list(original.directories)

    def restore(self, notes: bytes) -> None:
        if len(notes) >= 8:
            self._imports(*struct.unpack_from("<II", notes))
            notes = notes[8:]
        if len(notes) >= 5:
            self._relocations(*struct.unpack_from("<I", notes))
        else:
            self.directories[RELOCATIONS] = (0, 0)
        if self.directories[EXPORTS][0] and self.packed.directories[EXPORTS][0] not in (
            0,
            self.directories[EXPORTS][0],
        ):
            self._exports()
        if self.directories[RESOURCES][0] and self.packed.directories[RESOURCES][0]:
            self._resources()
        self._debug_entries()

    def _write(self, address: int, content: bytes | bytearray) -> None:
        start = address - self.lowest
        if not 0 <= start <= len(self.content) - len(content):
            raise UnreadableProgram("damaged: a table lies outside the unpacked image")
        self.content[start : start + len(content)] = content

    def _number(self, position: int, size: int = 4) -> int:
        return int.from_bytes(self.content[position : position + size], "little")

    def _imports(self, position: int, names_address: int) -> None:
        """Names that lay in a row are written anew. Otherwise the old tables still say where each was."""
        word, descriptor = self.original.word, self.directories[IMPORTS][0]

        def place_name(name: bytes, old_address: int) -> int:
            nonlocal names_address
            address = names_address or old_address
            self._write(address, name + b"\0")
            if names_address:
                names_address += len(name) + 1
            return address

        for library, table, symbols in list(self._compact_imports(position)):
            name_address = place_name(library, self._number(descriptor + 12 - self.lowest))
            self._write(descriptor, struct.pack("<5I", 0, 0, 0, name_address, table))
            descriptor += 20
            for symbol in symbols:
                if isinstance(symbol, int):
                    entry = 1 << 8 * word - 1 | symbol
                else:
                    entry = place_name(b"\0\0" + symbol, self._number(table - self.lowest))
                self._write(table, entry.to_bytes(word, "little"))
                table += word

    def _compact_imports(self, position: int) -> Iterator[tuple[bytes, int, list[bytes | int]]]:
        """Each library, the address of its slots, and its symbols as names or ordinals."""
        stub_imports, count = self.packed.offset_of(self.packed.directories[IMPORTS][0]), 0
        while self._number(position):
            name, table = struct.unpack_from("<II", self.content, position)
            symbols: list[bytes | int] = []
            position += 8
            while kind := self.content[position]:
                if kind == _BY_NAME:
                    symbols.append(text := _text(self.content, position + 1))
                    position += 2 + len(text)
                elif kind == _BY_ORDINAL:
                    symbols.append(self._number(position + 1, 2))
                    position += 3
                else:  # an ordinal that the stub's own table holds
                    symbols += struct.unpack_from("<H", self.data, stub_imports + self._number(position + 1))
                    position += 5
                check_limit(count + len(symbols), MAX_ENTRIES, "imports")
            position, count = position + 1, count + len(symbols) + 1
            check_limit(count, MAX_ENTRIES, "imports")
            # UPX spells this library its own way, and linkers nearly always the other.
            library = _text(self.data, stub_imports + name).replace(b"KERNEL32.DLL", b"KERNEL32.dll")
            yield library, table + self.lowest, symbols

    def _relocations(self, position: int) -> None:
        """The pointers were made big-endian and relative, and their places became distances of 1, 3 or 7 bytes."""
        places: list[int] = []
        place = -4
        while (distance := self.content[position]) and len(places) < MAX_RELOCATIONS:
            position += 1
            if distance >= 0xF0:
                distance, position = (distance & 0x0F) << 16 | self._number(position, 2), position + 2
                if not distance:
                    distance, position = self._number(position), position + 4
            place += distance
            places.append(place)
        word, memory = self.original.word, np.frombuffer(self.content, np.uint8)
        pointers = np.array(places, np.int64)[:, None] + np.arange(word)
        base = np.array((self.original.base + self.lowest) % 256**word, f"u{word}")
        memory[pointers] = (memory[pointers].view(f">u{word}") + base).astype(f"<u{word}").view(np.uint8)

        table, kind = bytearray(), (10 if word == 8 else 3) << 12
        for page, addresses in groupby((place + self.lowest for place in places), lambda address: address & ~0xFFF):
            entries = [kind | address & 0xFFF for address in addresses]
            entries += [0] * (len(entries) % 2)
            table += struct.pack(f"<II{len(entries)}H", page, 8 + 2 * len(entries), *entries)
        self._write(self.directories[RELOCATIONS][0], table)
        self.directories[RELOCATIONS] = (self.directories[RELOCATIONS][0], len(table))

    def _moved(self, directory: int) -> bytearray:
        address, size = self.packed.directories[directory]
        start = self.packed.offset_of(address)
        return bytearray(self.data[start : start + size])

    def _exports(self) -> None:
        """Windows needs them before the stub runs, so they were moved out of the stream."""
        table, moved_to, address = (
            self._moved(EXPORTS),
            self.packed.directories[EXPORTS][0],
            self.directories[EXPORTS][0],
        )
        function_count, name_count, functions, names = struct.unpack_from("<4I", table, 20)
        check_limit(function_count + name_count, MAX_ENTRIES, "exports")
        pointers = [12, 28, 32, 36, *range(functions - moved_to, functions - moved_to + 4 * function_count, 4)]
        for place in [*pointers, *range(names - moved_to, names - moved_to + 4 * name_count, 4)]:
            (target,) = struct.unpack_from("<I", table, place)
            if 0 <= target - moved_to < len(table):
                struct.pack_into("<I", table, place, target - moved_to + address)
        self._write(address, table[: self.directories[EXPORTS][1]])

    def _resources(self) -> None:
        """So were their tree and some leaves, such as the icon. Before each such leaf stands its old address."""
        tree, moved_to = self._moved(RESOURCES), self.packed.directories[RESOURCES][0]
        pending, end, count = [_SUBDIRECTORY], 0, 0
        while pending:
            node = pending.pop()
            place = node & ~_SUBDIRECTORY
            if node & _SUBDIRECTORY:
                entries = sum(struct.unpack_from("<HH", tree, place + 12))
                check_limit(count := count + entries, MAX_ENTRIES, "resources")
                end = max(end, place + 16 + 8 * entries)
                for name, child in struct.iter_unpack("<II", tree[place + 16 : place + 16 + 8 * entries]):
                    pending.append(child)
                    if name & _SUBDIRECTORY:
                        text = name & ~_SUBDIRECTORY
                        end = max(end, text + 2 + 2 * struct.unpack_from("<H", tree, text)[0])
                continue
            address, size = struct.unpack_from("<II", tree, place)
            end = max(end, place + 16)
            if address > moved_to:
                start = address - moved_to
                tree[place : place + 4] = old_address = tree[start - 4 : start].ljust(4, b"\0")
                self._write(int.from_bytes(old_address, "little"), tree[start : start + size])
        if not self._number(self.directories[RESOURCES][0] + 12 - self.lowest):  # unless the old tree was left
            self._write(self.directories[RESOURCES][0], tree[:end])

    def _debug_entries(self) -> None:
        """UPX wipes the entries but leaves their records, whose text would pass for the program's strings."""
        address, size = self.directories[DEBUG]
        section = self.original.section_of(address) if address else None
        entries = b""
        if section is not None:
            start = section.address - self.lowest
            for kind, match in self._debug_records(start, start + section.size):
                place = match.start() + self.lowest
                entries += struct.pack("<12x4I", kind, len(match[0]), place, self.original.offset_of(place))
            entries = entries[:size]
            self._write(address, entries)
        self.directories[DEBUG] = (address if entries else 0, len(entries))

    def _debug_records(self, start: int, end: int) -> Iterator[tuple[int, re.Match[bytes]]]:
        if match := _DEBUG_RECORDS[2].search(self.content, start, end):
            yield 2, match
        for part in _FIRST_PART.finditer(self.content, start, end):
            if match := _DEBUG_RECORDS[13].match(self.content, part.start() - 12, end):
                yield 13, match
                return


def _text(data: bytes | bytearray, start: int) -> bytes:
    return bytes(data[start : start + _LONGEST_NAME]).partition(b"\0")[0]
