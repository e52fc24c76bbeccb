"""PyInstaller's one-file programs. The app's modules become one zip, which is read as one program."""

from __future__ import annotations

import io
import re
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from kinsift.errors import InputError
from kinsift.inputs.containers.compression import Decompressed, decompressor, unpacked_exactly
from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File
from kinsift.programs.bytecode.python.code import dialect
from kinsift.programs.bytecode.python.unmarshal import read_value

COOKIE = b"MEI\x0c\x0b\x0a\x0b\x0e"
APP_NAME = "app.pyz"
_COOKIE_BYTES, _OLD_COOKIE_BYTES = 88, 24
_ENTRY = struct.Struct(">IIIIBc")
_SCRIPT, _MODULE, _PACKAGE, _MODULES, _BINARY, _DATA, _ZIP = b"s", b"m", b"M", b"z", b"b", b"x", b"Z"
_PYZ_PACKAGE, _PYZ_DATA, _PYZ_NAMESPACE = 1, 2, 3
# Of each release's bytecode, for an archive without a PYZ, which would state it.
_MAGIC = {27: 62211, 34: 3310, 35: 3351, 36: 3379, 37: 3394, 38: 3413, 39: 3425, 308: 3413, 309: 3425, 310: 3439}
_MAGIC |= {311: 3495, 312: 3531, 313: 3571, 314: 3627}
_LIBRARY = re.compile(r"(?i)\.(dll|pyd|dylib|so(\.[\w.]+)?)$|Python\.framework")
_METADATA = re.compile(r"\.(dist|egg)-info[/\\](RECORD|top_level\.txt)$")
_INTERPRETER = re.compile(
    r"(?i)(^|[/\\])(lib-dynload[/\\].*|base_library\.zip|(lib)?python[\d.]*[mt]?(\.(dll|so|dylib).*)?"
    r"|(vcruntime|msvc[pr])\d+\w*\.dll|ucrtbase\.dll|api-ms-win-.*)$|^(_\w+|select|unicodedata|pyexpat)\.pyd$"
    r"|^(lib(ssl|crypto|ffi|z|bz2|lzma|zstd|expat|readline|tinfo|ncursesw?|sqlite3|uuid|mpdec|gcc_s)|sqlite3)[.-][\w.-]+$"
)


@dataclass(frozen=True)
class _Entry:
    name: str
    kind: bytes
    packed: memoryview
    size: int
    is_compressed: bool

    def read(self) -> bytes:
        return unpacked_exactly("zlib", self.packed, self.size) if self.is_compressed else bytes(self.packed)


def find_table(data: bytes) -> tuple[int, range, int] | None:
    """Where the archive starts, where its table of contents lies, and the Python version."""
    cookie = len(data)
    for _ in range(8):  # the loader holds the cookie's first bytes too, and a signature may follow it
        if (cookie := data.rfind(COOKIE, 0, cookie)) < 0 or cookie + _OLD_COOKIE_BYTES > len(data):
            break
        size, table, table_size, version = struct.unpack_from(">8xIIII", data, cookie)
        start = cookie - table - table_size
        if table_size and start >= 0 and size - table - table_size in (_COOKIE_BYTES, _OLD_COOKIE_BYTES):
            return start, range(start + table, cookie), version
    return None


def open_pyinstaller(file: File, members: Members) -> None:
    data = file.read()
    if not (found := find_table(data)):
        return
    start, table, version = found
    entries = []
    for entry in _entries(data, start, table):
        members.charge(1, max(entry.size, len(entry.packed)))
        entries.append(entry)
    members.add(APP_NAME, 0, partial(_app, entries, version, members))
    with members.only_programs():
        for entry in entries:
            if entry.kind in (_BINARY, _DATA, _ZIP) and not _INTERPRETER.search(entry.name):
                is_library = bool(_LIBRARY.search(entry.name)) or entry.name.endswith((".py", ".pyc"))
                members.add(entry.name, entry.size, entry.read, companion=is_library)


def _entries(data: bytes, start: int, table: range) -> Iterator[_Entry]:
    place = table.start
    while place < table.stop:
        length, offset, packed_size, size, is_compressed, kind = _ENTRY.unpack_from(data, place)
        if length < _ENTRY.size or place + length > table.stop:
            raise InputError("damaged: its table of contents cannot be read")
        name = data[place + _ENTRY.size : place + length].partition(b"\0")[0].decode(errors="replace")
        yield _Entry(name, kind, memoryview(data)[start + offset :][:packed_size], size, bool(is_compressed))
        place += length


def _app(entries: list[_Entry], version: int, members: Members) -> bytes:
    archives = [entry.read() for entry in entries if entry.kind == _MODULES]
    magic = int.from_bytes(archives[0][4:6], "little") if archives else _MAGIC.get(version, _MAGIC[314])
    header = struct.pack("<H2s", magic, b"\r\n").ljust(dialect(magic).header_size, b"\0")
    files = {path: header + code for archive in archives for path, code in _modules(archive, header, members)}
    main = next((entry for entry in reversed(entries) if entry.kind == _SCRIPT), None)
    for entry in entries:
        if entry.kind in (_SCRIPT, _MODULE, _PACKAGE):
            code = entry.read()
            path = "__main__.pyc" if entry is main else _path(entry.name, entry.kind == _PACKAGE)
            files[path] = code if code.startswith(header[:4]) else header + code
        elif _METADATA.search(entry.name):
            files[entry.name.replace("\\", "/")] = entry.read()
    if main is None:
        raise InputError("damaged: it holds no script")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as app:
        for path, content in files.items():
            app.writestr(zipfile.ZipInfo(path), content)
    return buffer.getvalue()


def _modules(archive: bytes, header: bytes, members: Members) -> Iterator[tuple[str, bytes]]:
    """Each module's path and marshalled code. Those that were encrypted with `--key` are left out."""
    table = read_value(header + archive[int.from_bytes(archive[8:12], "big") :])
    if not isinstance(table, tuple):
        raise InputError("damaged: its list of modules cannot be read")
    for name, (kind, offset, size) in table:
        packed = memoryview(archive)[offset : offset + size]
        if kind in (_PYZ_DATA, _PYZ_NAMESPACE) or packed[:1] != b"\x78":
            continue
        try:
            code = Decompressed(decompressor("zlib"), packed).read(members.limits.file_bytes)
        except InputError:
            continue
        members.charge(0, len(code) + size)
        yield _path(name.decode() if isinstance(name, bytes) else name, kind == _PYZ_PACKAGE), code


def _path(module: str, is_package: bool) -> str:
    return module.replace(".", "/") + ("/__init__.pyc" if is_package else ".pyc")
