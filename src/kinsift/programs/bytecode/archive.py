"""The members of a zip file that is one program, under one limit."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager

from kinsift.filetypes.layout import DamagedFile
from kinsift.filetypes.member_names import split_apks
from kinsift.filetypes.zip import DEFLATED, STORED, ZipEntry, ZipFile
from kinsift.programs.program import UnreadableProgram, check_limit

MAX_BYTES = 512 * 2**20
MAX_MEMBERS = 500_000
DEX_NAME = re.compile(r"classes(|[2-9]|[1-9]\d{1,3})\.dex")


class Archive:
    """An archive within another draws on the outer one's allowance of bytes.

    Checksums, stated sizes and the flag for encryption are ignored, as Android and Java run such apps all the same.
    """

    def __init__(self, data: bytes, outer: Archive | None = None) -> None:
        self._top: Archive = outer._top if outer else self
        self._bytes_read = self._members_listed = 0
        file = ZipFile(io.BytesIO(data))
        with _zip_errors():
            last = next(file.archives(self._top._check_count), None)
        if last is None:
            raise UnreadableProgram("cut short or damaged zip file: it has no directory")
        self._top._members_listed += len(last.entries)
        self._members = {entry.name: (file, entry) for entry in last.entries}
        if not outer and (splits := split_apks(self._members)):
            self._join([Archive(self.read(name), self) for name in splits])
        self.names = self._members.keys()

    def _check_count(self, count: int) -> None:
        check_limit(self._members_listed + count, MAX_MEMBERS, "members")

    def _join(self, splits: list[Archive]) -> None:
        """As if the app were one APK. The first is its base, whose manifest counts."""
        self._members, number = {}, 0
        for split in splits:
            numbered = {int(match[1] or 1): match[0] for match in map(DEX_NAME.fullmatch, split.names) if match}
            for _, name in sorted(numbered.items()):
                number += 1
                self._members[f"classes{number if number > 1 else ''}.dex"] = split._members[name]
            others = {name: member for name, member in split._members.items() if not DEX_NAME.fullmatch(name)}
            self._members = others | self._members

    def read(self, name: str) -> bytes:
        file, entry = self._members[name]
        if entry.method not in (STORED, DEFLATED):  # unknown methods are set to stop other readers
            entry = entry._replace(method=DEFLATED if _can_be_inflated(file, entry) else STORED)
        content = io.BytesIO()
        with _zip_errors():
            for block in file.blocks(entry):
                self._top._bytes_read += content.write(block)
                check_limit(self._top._bytes_read, MAX_BYTES, "bytes of code")
        return content.getvalue()


def _can_be_inflated(file: ZipFile, entry: ZipEntry) -> bool:
    try:
        return entry.packed_size != entry.size and bool(next(file.blocks(entry)))
    except DamagedFile:
        return False


@contextmanager
def _zip_errors() -> Iterator[None]:
    try:
        yield
    except DamagedFile as error:
        raise UnreadableProgram(str(error)) from error
