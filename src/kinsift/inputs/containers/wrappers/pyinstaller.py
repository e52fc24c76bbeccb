"""PyInstaller's one-file programs. The app's modules become one zip, which is read as one program."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from kinsift.errors import InputError
from kinsift.filetypes.identify import is_type, layout_of
from kinsift.inputs.containers.compression import Decompressed, decompressor, unpacked_exactly
from kinsift.inputs.containers.hosts.frozen_python import APP_NAME, ENTRY, magic_of_release, pyc_header, zipped_app
from kinsift.inputs.containers.members import Members
from kinsift.inputs.options import Limits
from kinsift.inputs.walk import File
from kinsift.programs.bytecode.python.unmarshal import read_pyc, read_value

COOKIE = b"MEI\x0c\x0b\x0a\x0b\x0e"
_COOKIE_BYTES, _OLD_COOKIE_BYTES = 88, 24
_ENTRY = struct.Struct(">IIIIBc")
_SCRIPT, _MODULE, _PACKAGE, _MODULES, _BINARY, _DATA, _ZIP = b"s", b"m", b"M", b"z", b"b", b"x", b"Z"
_PYZ_PACKAGE, _PYZ_DATA, _PYZ_NAMESPACE = 1, 2, 3
_KEY_MODULE = "pyimod00_crypto_key"
_KEY_BYTES = 16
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
        layout = layout_of(data)
        if layout and is_type("zlib", data[layout.end : layout.end + 64]):  # as its first entry begins
            raise InputError("damaged or cut short: its table of contents is missing")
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
    header = pyc_header(int.from_bytes(archives[0][4:6], "little") if archives else magic_of_release(version))
    main = next((entry for entry in reversed(entries) if entry.kind == _SCRIPT), None)
    if main is None:
        raise InputError("damaged: it holds no script")
    files = {}
    for entry in entries:
        if entry.kind in (_SCRIPT, _MODULE, _PACKAGE):
            code = entry.read()
            path = ENTRY if entry is main else _path(entry.name, entry.kind == _PACKAGE)
            files[path] = code if code.startswith(header[:4]) else header + code
        elif _METADATA.search(entry.name):
            files[entry.name.replace("\\", "/")] = entry.read()
    key_module = files.pop(f"{_KEY_MODULE}.pyc", None)
    key = _key(key_module) if key_module else None
    modules = {path: header + code for archive in archives for path, code in _modules(archive, header, key, members)}
    return zipped_app(modules | files)


def _modules(archive: bytes, header: bytes, key: bytes | None, members: Members) -> Iterator[tuple[str, bytes]]:
    """Each module's path and marshalled code."""
    table = read_value(header + archive[int.from_bytes(archive[8:12], "big") :])
    if not isinstance(table, tuple):
        raise InputError("damaged: its list of modules cannot be read")
    for name, (kind, offset, size) in table:
        if kind not in (_PYZ_DATA, _PYZ_NAMESPACE):
            code = _module_code(archive[offset : offset + size], key, members.limits)
            members.charge(0, len(code) + size)
            yield _path(name.decode() if isinstance(name, bytes) else name, kind == _PYZ_PACKAGE), code


def _module_code(stored: bytes, key: bytes | None, limits: Limits) -> bytes:
    """Without its modules an app is only a start script, which many share. So one that is lost is an error."""
    for packed in _decryptions(stored, key) if key else [stored]:
        with suppress(InputError):
            return Decompressed(decompressor("zlib"), packed).read_all(limits)
    raise InputError("damaged, or encrypted with a key that it does not hold: a module cannot be unpacked")


def _decryptions(stored: bytes, key: bytes) -> Iterator[bytes]:
    """As `--key` encrypted it from release 4, and as it did before."""
    from Cryptodome.Cipher import AES

    start, encrypted = stored[:_KEY_BYTES].ljust(_KEY_BYTES), stored[_KEY_BYTES:]
    yield AES.new(key, AES.MODE_CTR, nonce=b"", initial_value=start).decrypt(encrypted)
    yield AES.new(key, AES.MODE_CFB, iv=start).decrypt(encrypted)


def _key(module: bytes) -> bytes | None:
    texts = (each.encode() if isinstance(each, str) else each for each in read_pyc(module).constants)
    return next((text[:_KEY_BYTES].zfill(_KEY_BYTES) for text in texts if isinstance(text, bytes)), None)


def _path(module: str, is_package: bool) -> str:
    return module.replace(".", "/") + ("/__init__.pyc" if is_package else ".pyc")
