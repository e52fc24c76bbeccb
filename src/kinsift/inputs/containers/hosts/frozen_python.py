"""Python apps that py2exe or cx_Freeze froze. As with PyInstaller, the modules become one zip, which is one program."""

from __future__ import annotations

import io
import re
import struct
import zipfile
from collections.abc import Mapping

from kinsift.errors import InputError
from kinsift.filetypes.layout import file_part
from kinsift.filetypes.member_names import CX_FREEZE_SCRIPT
from kinsift.inputs.containers.members import Members
from kinsift.inputs.containers.survey import survey
from kinsift.inputs.walk import File
from kinsift.programs.bytecode.archive import Archive
from kinsift.programs.bytecode.python.code import dialect

APP_NAME, ENTRY = "app.pyz", "__main__.pyc"
# Of each release's bytecode, for where no module states it.
_MAGIC = {25: 62131, 26: 62161, 27: 62211, 33: 3230, 34: 3310, 35: 3351, 36: 3379, 37: 3394, 38: 3413, 39: 3425}
_MAGIC |= {308: 3413, 309: 3425, 310: 3439, 311: 3495, 312: 3531, 313: 3571, 314: 3627}
# The resource PYTHONSCRIPT: a tag, two settings, a size and the library's path, and then a marshalled list of code.
_PY2EXE_SCRIPTS = re.compile(rb"(?s)\x12\x34\x56\x78.\0\0\0.\0\0\0(?P<size>.{4})[^\0]{0,260}\0(?=[\[\xdb].\0\0\0)")
_INTERPRETER = re.compile(rb"(?i)python(\d{2,3})\.dll")
_CX_FREEZE_START = re.compile(r"__init__[^/]+\.pyc|[^/]+__init__\.pyc|cx_Freeze__init__\.pyc")


def magic_of_release(version: int) -> int:
    """`version` is such as 27 or 311."""
    return _MAGIC.get(version, _MAGIC[314])


def pyc_header(magic: int) -> bytes:
    return struct.pack("<H2s", magic, b"\r\n").ljust(dialect(magic).header_size, b"\0")


def zipped_app(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as app:
        for path, content in files.items():
            app.writestr(zipfile.ZipInfo(path), content)
    return buffer.getvalue()


def open_py2exe(file: File, members: Members) -> None:
    """With the modules of its library, if that is appended and not a file beside it."""
    data = file.read()
    if not (scripts := _PY2EXE_SCRIPTS.search(data)):
        return
    libraries = [span.content(data) for span in survey(data).spans if span.format == "zip"]
    files = _modules(libraries[-1], members) if libraries else {}
    if files:
        magic = int.from_bytes(next(iter(files.values()))[:2], "little")
    elif interpreter := _INTERPRETER.search(data):
        magic = magic_of_release(int(interpreter[1]))
    else:
        raise InputError("damaged: it does not say which Python it is for")
    files[ENTRY] = pyc_header(magic) + file_part(data, scripts.end(), int.from_bytes(scripts["size"], "little"))
    members.add_bytes(APP_NAME, zipped_app(files))


def open_cx_freeze(file: File, members: Members) -> None:
    """The library.zip beside a launcher, or appended to it. It holds a script for each of the app's executables."""
    members.limits.check_file_size(file.size)
    files = {
        name: code for name, code in _modules(file.read(), members).items() if not _CX_FREEZE_START.fullmatch(name)
    }
    files[ENTRY] = files.pop(next(filter(CX_FREEZE_SCRIPT.fullmatch, sorted(files))))
    members.add_bytes(APP_NAME, zipped_app(files))


def _modules(library: bytes, members: Members) -> dict[str, bytes]:
    archive, files = Archive(library), {}
    for name in archive.names:
        if name.endswith((".pyc", ".pyo")):
            content = files[f"{name[:-1]}c".replace("\\", "/")] = archive.read(name)
            members.charge(0, len(content))
    return files
