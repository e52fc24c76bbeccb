"""Zip files."""

from __future__ import annotations

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from kinsift.errors import InputError
from kinsift.filetypes.identify import type_within
from kinsift.filetypes.layout import DamagedFile
from kinsift.filetypes.member_names import split_apks
from kinsift.filetypes.zip import DEFLATED, LOCAL_HEADER, STORED, Zip, ZipEntry, ZipFile
from kinsift.inputs.containers.members import Members, typed
from kinsift.inputs.containers.opening import open_as
from kinsift.inputs.walk import File
from kinsift.programs.bytecode.archive import Archive
from kinsift.programs.program import UnreadableProgram
from kinsift.samples import Origin

_CARRIED_BY_APP = re.compile(r"(?i)lib/.*\.so|(assets|res/raw)/.*\.(so|apk|dex)|.*\.exe")
_MOST_STRAYS = 16  # that get a line each


class Listing(NamedTuple):
    file: ZipFile
    archives: list[Zip]  # in order; several if they are joined end to end

    def namelist(self) -> list[str]:
        """Of the last archive, which is the one that Android, Java and Office see."""
        return self.archives[-1].names


@contextmanager
def listed(file: File, members: Members) -> Iterator[Listing]:
    with file.open() as stream:
        zip_file = ZipFile(stream)
        archives = list(zip_file.archives(members.check_count))[::-1]
        if not archives:
            raise DamagedFile("cut short or damaged zip file: it has no directory")
        yield Listing(zip_file, archives)


def open_zip(file: File, members: Members) -> None:
    with listed(file, members) as listing:
        names = listing.namelist()
        type = type_within("zip", names) if len(listing.archives) == 1 else None
        if type is None:
            for archive in listing.archives:
                _add_archive(file, listing, archive, members)
            return _add_strays(listing, members)
    if type.reader and not (split_apks(names) or any(map(_CARRIED_BY_APP.fullmatch, names))):
        return members.finish(typed(file, type.name))
    open_as(type, members)


def open_app(file: File, members: Members) -> None:
    """The other programs in an Android, Java or Python app. Many are other people's, so they are companions."""
    members.limits.check_file_size(file.size)
    with suppress(UnreadableProgram):  # reading its code will meet the same fault
        archive = Archive(file.read())
        for name in filter(_CARRIED_BY_APP.fullmatch, archive.names):
            members.add_bytes(name, archive.read(name), companion=True)


def _add_archive(file: File, listing: Listing, archive: Zip, members: Members) -> None:
    extent = archive.extent

    def alone() -> File:
        """The archive as other zip readers can take it."""
        if len(extent) == file.size:
            return file
        members.limits.check_file_size(len(extent))
        return File.described(Origin("", type="zip"), listing.file.read(extent.start, len(extent)))

    if type_within("zip", archive.names):
        return members.add_bytes(f"{extent.start:#x}", alone().read())
    entries = [entry for entry in archive.entries if not entry.name.endswith(("/", "\\"))]
    if any(entry.is_encrypted for entry in entries):
        from kinsift.inputs.containers.zip_passwords import add_encrypted

        if add_encrypted(alone(), members):
            return
    # Deflate64, bzip2, LZMA and others.
    if any(entry.method not in (STORED, DEFLATED) for entry in entries):
        from kinsift.inputs.containers.seven_zip import open_archive

        return open_archive(alone(), members)
    members.charge(len(entries), sum(entry.size for entry in entries if entry.size <= members.limits.file_bytes))
    for entry in entries:
        members.add(entry.name, entry.size, partial(_read, listing.file, entry, members))


def _read(file: ZipFile, entry: ZipEntry, members: Members) -> bytes:
    """The checksum decides, as a damaged program must not be judged under a new hash. The stated size may be false."""
    content, checksum = io.BytesIO(), 0
    for block in file.blocks(entry):
        checksum = zlib.crc32(block, checksum)
        content.write(block)
        if (unstated := content.tell() - entry.size) > 0:
            members.limits.check_file_size(content.tell())
            members.charge(0, min(unstated, len(block)))
    if checksum != entry.checksum:
        raise InputError("damaged: its checksum does not match")
    return content.getvalue()


def _add_strays(listing: Listing, members: Members) -> None:
    """Bytes that belong to no member get a line, and so do the programs among them."""
    strays = listing.file.strays(listing.archives)
    if not strays:
        return
    reason = f"{sum(map(len, strays)):,} bytes of the zip file belong to no member, the first at {strays[0].start:#x}"
    if any(listing.file.read(stray.start, len(LOCAL_HEADER)) == LOCAL_HEADER for stray in strays):
        members.refuse("(stray bytes)", f"cut short or damaged: {reason}, and some are members that it does not list")
    else:
        members.mention("(stray bytes)", reason)
    with members.only_programs():
        for stray in sorted(strays, key=len, reverse=True)[:_MOST_STRAYS]:
            head = listing.file.read(stray.start, 1 << 12)
            if len(stray) <= members.limits.file_bytes and head.strip(b"\0") and not head.startswith(LOCAL_HEADER):
                members.add_bytes(f"{stray.start:#x}", listing.file.read(stray.start, len(stray)))
