"""The members of a zip file that is one program, under one limit."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from kinsift.programs.program import UnreadableProgram, check_limit

MAX_BYTES = 512 * 2**20
MAX_MEMBERS = 500_000
DEX_NAME = re.compile(r"classes(|[2-9]|[1-9]\d{1,3})\.dex")
_DIRECTORY_ENTRY = b"PK\1\2"
_ENCRYPTED_OR_PATCHED = 0x61


class Archive:
    """An archive within another draws on the outer one's allowance of bytes."""

    def __init__(self, data: bytes, outer: Archive | None = None) -> None:
        self._top: Archive = outer._top if outer else self
        self._bytes_read = self._members_listed = 0
        self._top._members_listed += data.count(_DIRECTORY_ENTRY)
        check_limit(self._top._members_listed, MAX_MEMBERS, "members")
        with _zip_errors():
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._members = {member.filename: member for member in self._zip.infolist()}
        self.names = self._members.keys()

    def read(self, name: str) -> bytes:
        member = self._members[name]
        self._top._bytes_read += member.file_size
        check_limit(self._top._bytes_read, MAX_BYTES, "bytes of code")
        # Android ignores the encryption flags and unknown methods, which are set to stop other readers.
        member.flag_bits &= ~_ENCRYPTED_OR_PATCHED
        if member.compress_type != zipfile.ZIP_DEFLATED:
            same = member.compress_size == member.file_size or member.compress_type == zipfile.ZIP_STORED
            member.compress_type = zipfile.ZIP_STORED if same else zipfile.ZIP_DEFLATED
        with _zip_errors(), self._zip.open(member) as file:
            return file.read(member.file_size)


@contextmanager
def _zip_errors() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise UnreadableProgram(f"cut short or damaged zip file: {error}") from error
