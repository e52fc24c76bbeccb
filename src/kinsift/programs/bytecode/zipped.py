"""Hand a zip file that is one program to its reader."""

from __future__ import annotations

from kinsift.filetypes.filetype import loaded
from kinsift.filetypes.identify import type_within
from kinsift.programs.bytecode.archive import Archive
from kinsift.programs.program import Program, UnreadableProgram


def read_zip(data: bytes, base_address: int | None = None) -> Program:
    archive = Archive(data)
    type = type_within("zip", archive.names)
    if type is None or type.reader is None:
        raise UnreadableProgram("not a program: a zip file without classes.dex, Java classes or __main__.py")
    return loaded(type.reader)(archive)
