"""NSIS installers."""

from __future__ import annotations

import re

from kinsift.inputs.containers.members import Members
from kinsift.inputs.containers.seven_zip import Archive
from kinsift.inputs.walk import File

_HEADER = b"\xef\xbe\xad\xdeNullsoftInst"  # after four bytes of flags
_PLUG_IN = re.compile(r"(?i)\$PLUGINSDIR[/\\][^/\\]+\.dll")
_STOCK_PLUG_IN = re.compile(
    r"(?i)\$PLUGINSDIR[/\\](AdvSplash|Banner|BgImage|Dialer|InstallOptions|LangDLL|Math|nsDialogs|nsExec|NSISdl"
    r"|Splash|StartMenu|System|TypeLib|UserInfo|VPatch)\.dll"
)


def open_nsis(file: File, members: Members) -> None:
    if _HEADER not in file.read():
        return
    with Archive("nsis", file, members) as archive:
        members.check_count(archive.count)
        entries = [entry for entry in archive.entries() if not _STOCK_PLUG_IN.fullmatch(entry.name)]
        archive.add(entries, is_companion=lambda name: bool(_PLUG_IN.fullmatch(name)))
