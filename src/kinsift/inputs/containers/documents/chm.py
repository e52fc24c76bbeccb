"""Compiled help files: the pages that hold scripts, the commands of their shortcuts, and any programs."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from kinsift.filetypes.table import COMMAND_LINE
from kinsift.inputs.containers.documents.contents import Content, add_contents
from kinsift.inputs.containers.members import Members
from kinsift.inputs.containers.seven_zip import Archive
from kinsift.inputs.walk import File

_INDEXES = ("#", "$", "::")
_SHORTCUT = re.compile(rb"(?i)value\s*=\s*[\"']?ShortCut\b")
# A window's class, a program and its arguments, with commas between them.
_COMMAND = re.compile(rb"""(?i)name\s*=\s*["']?Item1["']?\s+value\s*=\s*(?:"[^,"]*,([^"]*)|'[^,']*,([^']*))""")


def open_chm(file: File, members: Members) -> None:
    with Archive("chm", file, members) as archive:
        members.check_count(archive.count)
        entries = [entry for entry in archive.entries() if not entry.name.startswith(_INDEXES)]
        add_contents(_contents(archive.read_each(entries)), members, searched=file.read()[archive.packed_bytes :])


def _contents(pages: Iterator[tuple[str, bytes]]) -> Iterator[Content]:
    commands = []
    for name, page in pages:
        yield Content(name, page, is_part=True)
        if _SHORTCUT.search(page):
            commands += [b"".join(spellings).replace(b",", b" ", 1) for spellings in _COMMAND.findall(page)]
    if commands:
        yield Content(COMMAND_LINE, html.unescape(b"\n".join(commands).decode("cp1252", "replace")).encode())
