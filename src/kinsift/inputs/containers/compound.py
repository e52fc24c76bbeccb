"""Compound files, which are installers, documents or mail according to their streams."""

from __future__ import annotations

import io
import struct
from typing import Any

import olefile

from kinsift.errors import InputError
from kinsift.filetypes.identify import type_within
from kinsift.inputs.containers.members import Members
from kinsift.inputs.containers.opening import open_as
from kinsift.inputs.walk import File


class Streams:
    """Read as leniently as Office reads them."""

    def __init__(self, file: File, members: Members) -> None:
        members.limits.check_file_size(file.size)
        self._data, self._members = file.read(), members
        _check_header(self._data)
        try:
            self._storage = olefile.OleFileIO(io.BytesIO(self._data))
        except (OSError, ValueError, IndexError, struct.error, RecursionError) as error:
            raise InputError("damaged or cut short: its list of streams cannot be read") from error
        self._storage.root.size = min(self._storage.root.size, len(self._data))  # it holds the small streams
        self._entries = dict(_streams_under(self._storage.root, ""))
        self.names = list(self._entries)
        members.check_count(len(self.names))

    def read(self, name: str) -> bytes:
        # A chain of sectors may be a circle, which would be followed for as long as the stated size asks.
        entry = self._entries[name]
        if entry.size > len(self._data):
            raise InputError("damaged or cut short: a stream is larger than the file")
        self._members.charge(0, entry.size)
        content = self._storage._open(entry.isectStart, entry.size).read()
        if len(content) < entry.size:
            raise InputError("damaged or cut short: a stream ends early")
        return content

    @property
    def trailer(self) -> bytes:
        """What follows the last sector in use."""
        used = len(self._storage.fat.tobytes().rstrip(b"\xff")) + 3 >> 2
        return self._data[(used + 1) * self._storage.sectorsize :]


def _check_header(data: bytes) -> None:
    """The library trusts these numbers, and would allocate whatever they ask for."""
    if len(data) < 512:
        raise InputError("cut short: it ends within its header")
    sector_bits, small_bits, tables, small_tables, indexes = struct.unpack_from("<30xHH10xI16xI4xI", data)
    if sector_bits not in (9, 12) or small_bits != 6 or max(tables, small_tables, indexes) > len(data) >> sector_bits:
        raise InputError("damaged or cut short: its header does not fit the file")


def _streams_under(storage: Any, folder: str) -> list[tuple[str, Any]]:
    found = []
    for entry in storage.kids:
        if entry.entry_type == olefile.STGTY_STREAM:
            found.append((folder + entry.name, entry))
        found += _streams_under(entry, f"{folder}{entry.name}/")
    return found


def open_compound(file: File, members: Members) -> None:
    if type := type_within("ole", Streams(file, members).names):
        open_as(type, members)
