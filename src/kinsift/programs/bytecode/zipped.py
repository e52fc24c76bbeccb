"""Hand a zip file that is one program to its reader."""

from __future__ import annotations

from kinsift.programs.bytecode.android import read_apk
from kinsift.programs.bytecode.archive import Archive, app_format
from kinsift.programs.bytecode.java.app import read_jar
from kinsift.programs.bytecode.python.app import read_python_app
from kinsift.programs.program import Program, UnreadableProgram

_READERS = {"apk": read_apk, "jar": read_jar, "python": read_python_app}


def read_zip(data: bytes, base_address: int | None = None) -> Program:
    archive = Archive(data)
    reader = _READERS.get(app_format(archive.names) or "")
    if reader is None:
        raise UnreadableProgram("not a program: a zip file without classes.dex, Java classes or __main__.py")
    return reader(archive)
