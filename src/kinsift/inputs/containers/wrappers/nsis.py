"""NSIS installers."""

from __future__ import annotations

import re
import struct
import zlib

from kinsift.errors import InputError
from kinsift.inputs.containers.members import Members
from kinsift.inputs.containers.seven_zip import Archive
from kinsift.inputs.walk import File

_HEADER = b"\xef\xbe\xad\xdeNullsoftInst"  # after four bytes of flags
_ALIGNMENT = 512
_HAS_NO_CHECKSUM, _IS_CHECKED_ANYWAY = 4, 8
_PLUG_IN = re.compile(r"(?i)\$PLUGINSDIR[/\\][^/\\]+\.dll")
_STOCK_PLUG_IN = re.compile(
    r"(?i)\$PLUGINSDIR[/\\](AdvSplash|Banner|BgImage|Dialer|InstallOptions|LangDLL|Math|nsDialogs|nsExec|NSISdl"
    r"|Splash|StartMenu|System|TypeLib|UserInfo|VPatch)\.dll"
)


def open_nsis(file: File, members: Members) -> None:
    data = file.read()
    if not (header := _first_header(data)):
        return
    _check_sum(data, header)
    with Archive("nsis", file, members) as archive:
        members.check_count(archive.count)
        entries = [entry for entry in archive.entries() if not _STOCK_PLUG_IN.fullmatch(entry.name)]
        archive.add(entries, is_companion=lambda name: bool(_PLUG_IN.fullmatch(name)))


def _first_header(data: bytes) -> int:
    """Its offset, or 0."""
    places = (match.start() - 4 for match in re.finditer(_HEADER, data))
    return next((place for place in places if place % _ALIGNMENT == 0), 0)


def _check_sum(data: bytes, header: int) -> None:
    """The files have no checksums of their own, so damage would pass for another program."""
    flags, size = struct.unpack_from("<I20xI", data.ljust(header + 28), header)
    end = header + size
    if end > len(data):
        raise InputError(f"cut short: it has {len(data):,} bytes but describes {end:,}")
    if flags & _IS_CHECKED_ANYWAY or not flags & _HAS_NO_CHECKSUM:
        # The first block is left out, since signing changes it.
        checksum = zlib.crc32(memoryview(data)[_ALIGNMENT : end - 4])
        if data[end - 4 : end] != checksum.to_bytes(4, "little"):
            raise InputError("damaged: the installer fails its own checksum")
