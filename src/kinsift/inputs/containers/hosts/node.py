"""JavaScript apps on Node.js: its own single-file apps, those of pkg, and Electron's archives."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Iterator
from functools import partial
from typing import Any

from kinsift.errors import InputError
from kinsift.filetypes.layout import file_part
from kinsift.filetypes.table import PKG_PRELUDE
from kinsift.inputs.containers.compression import Decompressed, decompressor
from kinsift.inputs.containers.members import Members
from kinsift.inputs.options import Limits
from kinsift.inputs.walk import File

# src/node_sea.cc: a magic number, flags, up to two bytes of later settings, and then texts after their lengths.
_BLOB = re.compile(rb"(?s)\x20\xda\x43\x01(?P<flags>.)\0\0\0")
_IS_SNAPSHOT, _HAS_CODE_CACHE, _HAS_ASSETS = 2, 4, 8
_LONGEST_PATH = 1024
_PKG_TABLES = re.compile(rb'\n\},\n(?=\{"[^\n]*\}\n,\n")')
_PKG_SOURCE = "1"  # beside V8's bytecode, a folder's list and a file's status
_PKG_METHODS = (None, "gzip", "brotli", "zstd")


def open_single_file_app(file: File, members: Members) -> None:
    data = file.read()
    for blob in _BLOB.finditer(data):
        flags = blob["flags"][0]
        start = next((place for place in range(blob.end(), blob.end() + 3) if _begins_text(data, place)), None)
        if start is None or flags & _IS_SNAPSHOT:
            continue
        script, place = _text(data, start)
        if len(script) <= _LONGEST_PATH and b"\n" not in script and _begins_text(data, place):  # its path, since 20.6
            script, place = _text(data, place)
        members.add_bytes("main.js", script)
        place = _text(data, place)[1] if flags & _HAS_CODE_CACHE else place
        with members.only_programs():
            for name, asset in _assets(data, place) if flags & _HAS_ASSETS else ():
                members.add_bytes(name, asset)
        return


def _begins_text(data: bytes, place: int) -> bool:
    size = int.from_bytes(data[place : place + 8], "little")
    return 0 < size <= len(data) - place - 8 and b"\0" not in data[place + 8 : place + 8 + min(size, 16)]


def _text(data: bytes, place: int) -> tuple[bytes, int]:
    """And where it ends."""
    (size,) = struct.unpack_from("<Q", data, place)
    return bytes(file_part(data, place + 8, size)), place + 8 + size


def _assets(data: bytes, place: int) -> Iterator[tuple[str, bytes]]:
    (count,), place = struct.unpack_from("<Q", data, place), place + 8
    for _ in range(count):
        name, place = _text(data, place)
        asset, place = _text(data, place)
        yield name.decode(errors="replace"), asset


def open_pkg(file: File, members: Members) -> None:
    """The files lie just before a script that ends in their table. Those compiled to V8's bytecode have no source."""
    data = file.read()
    prelude = data.rfind(PKG_PRELUDE)
    if not (tables := _PKG_TABLES.search(data, max(prelude, 0))):
        raise InputError("damaged or cut short: its table of files is missing")
    values = data[tables.end() : data.index(b"\n);", tables.end())].split(b"\n,\n")
    files, _, *later = map(json.loads, values)  # then the entry point, links, the paths' short names and the method
    short_names, method = later[1:] if len(later) == 3 else ({}, 0)
    names: dict[str, str] = {short: name for name, short in short_names.items()} if method else {}
    start = prelude - max(offset + size for stores in files.values() for offset, size in stores.values())
    with members.only_programs():
        for path, stores in files.items():
            if _PKG_SOURCE in stores:
                offset, size = stores[_PKG_SOURCE]
                content = _unpacked(file_part(data, start + offset, size), _PKG_METHODS[method], members.limits)
                full_path = "/".join(names.get(part, part) for part in str(path).replace("\\", "/").split("/"))
                members.add_bytes(full_path.partition("/snapshot/")[2] or full_path, content)


def _unpacked(packed: memoryview, method: str | None, limits: Limits) -> bytes:
    if method != "brotli":
        return Decompressed(decompressor(method), packed).read_all(limits) if method else bytes(packed)
    import brotli

    content = brotli.Decompressor().process(bytes(packed), output_buffer_limit=limits.file_bytes + 1)
    limits.check_file_size(len(content))
    return content


def open_asar(file: File, members: Members) -> None:
    members.limits.check_file_size(file.size)
    data = file.read()
    header_size, table_size = struct.unpack_from("<4xI4xI", data)
    with members.only_programs():
        for name, entry in _asar_files(json.loads(bytes(file_part(data, 16, table_size))), ""):
            members.charge(1, entry["size"])
            members.add(
                name, entry["size"], partial(_part, data, 8 + header_size + int(entry["offset"]), entry["size"])
            )


def _asar_files(folder: dict[str, Any], path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Without links, and the files that are kept beside the archive."""
    for name, entry in folder["files"].items():
        if "files" in entry:
            yield from _asar_files(entry, f"{path}{name}/")
        elif "offset" in entry and entry["size"] > 0:
            yield path + name, entry


def _part(data: bytes, offset: int, size: int) -> bytes:
    return bytes(file_part(data, offset, size))
