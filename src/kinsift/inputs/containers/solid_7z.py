"""7z archives that are too large to unpack at once. py7zr pushes their members to us in order."""

from __future__ import annotations

import io
import zlib
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import py7zr
from py7zr.exceptions import PasswordRequired

from kinsift.errors import InputError
from kinsift.inputs.containers.members import Members
from kinsift.inputs.options import WRONG_PASSWORD
from kinsift.inputs.walk import File
from kinsift.inputs.workers.worker import describe_error

# Called with a member's name, its size and a function that returns its bytes or raises.
Receiver = Callable[[str, int, Callable[[], bytes]], None]


def stream_7z(file: File, members: Members) -> None:
    archive = _SevenZip(file, members.passwords)
    members.charge(len(archive.entries), sum(entry.uncompressed for entry in archive.entries))
    archive.read(members.limits.file_bytes, members.add)


class _SevenZip:
    def __init__(self, file: File, passwords: list[str]) -> None:
        self._file = file
        self._passwords: list[Any] = [None]
        try:
            self.entries, encrypted = self._list(None)
        except PasswordRequired:  # the names are encrypted too
            self.entries, encrypted = self._list_with_any(passwords), True
        if encrypted:
            self._passwords = passwords

    def _list(self, password: str | None) -> tuple[list[Any], bool]:
        with self._file.open() as stream, py7zr.SevenZipFile(stream, password=password) as archive:
            return [entry for entry in archive.files if not entry.is_directory], archive.needs_password()

    def _list_with_any(self, passwords: list[str]) -> list[Any]:
        for password in passwords:
            try:
                return self._list(password)[0]
            except Exception:  # a wrong password decodes to noise
                continue
        raise InputError(WRONG_PASSWORD)

    def read(self, largest: int, receive: Receiver) -> None:
        """Hand over each member once. A block that cannot be decoded costs only its own members."""
        pending: deque[Any] = deque()
        for entry in self.entries:
            if entry.is_socket or ".." in PurePosixPath(entry.filename).parts:
                receive(entry.filename, 0, partial(_refuse, "not a regular file inside the archive"))
            elif 0 < entry.uncompressed <= largest:
                pending.append(entry)
            else:
                receive(entry.filename, entry.uncompressed, bytes)
        count = len(pending)
        while pending:
            for password in self._passwords:
                reason = self._extract(password, pending, receive) if pending else ""
            # Deriving a key is slow, so passwords that open nothing are not tried on every block.
            locked = reason == WRONG_PASSWORD and len(pending) == count
            block = pending[0].folder if pending else None
            while pending and (locked or pending[0].folder is block):
                receive(pending.popleft().filename, 0, partial(_refuse, reason))

    def _extract(self, password: str | None, pending: deque[Any], receive: Receiver) -> str:
        """Take members off `pending` as they come out whole, and return why the next one did not."""
        try:
            with self._file.open() as stream, py7zr.SevenZipFile(stream, password=password) as archive:
                names = [entry.filename for entry in pending]
                archive.extract(targets=names, factory=_Sink(pending, receive))
        except Exception as error:
            return WRONG_PASSWORD if password else describe_error(error)
        return "missing from the archive's data"


class _Sink(io.BytesIO):
    """Both py7zr's factory of writers and the writer."""

    def __init__(self, pending: deque[Any], receive: Receiver) -> None:
        self._pending, self._receive = pending, receive

    def create(self, filename: str) -> _Sink:
        return self

    def close(self) -> None:
        data = self.getvalue()
        self.truncate(0)
        self.seek(0)
        entry = self._pending[0] if self._pending else None
        if entry and len(data) == entry.uncompressed and entry.crc32 in (None, zlib.crc32(data)):
            self._receive(self._pending.popleft().filename, len(data), lambda: data)


def _refuse(reason: str) -> bytes:
    raise InputError(reason)
