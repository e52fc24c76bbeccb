"""The apps that `deno compile` makes."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Iterator
from typing import Any

from kinsift.filetypes.layout import file_part
from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File

_SETTINGS = re.compile(rb'(?s)d3n0l4nd.{8}\{"argv":')
# From release 2.1, a tree of files in JSON and then their contents, each after its size.
_TREE = re.compile(rb'(?s)(?P<size>.{4}\0{4})(?=\[\{"(?:File|Dir|Symlink)":|\{"(?:n|name)":")')
# Before that, an eszip archive. Its later versions have options, which say whether its sections have checksums.
_ESZIP = re.compile(rb"ESZIP(?:_V2|2\.(?P<minor>\d))(?=\0)")
_FIRST_WITH_OPTIONS, _FIRST_WITH_PACKAGES = 2, 1
_MODULE, _REDIRECT = 0, 1
_SHA256_BYTES = 32
_CHECKSUM_SIZE_OPTION = 1


def open_deno(file: File, members: Members) -> None:
    data = file.read()
    settings = _SETTINGS.search(data)
    tree = _TREE.search(data, settings.end()) if settings else None
    with members.only_programs():
        for name, content in _tree_files(data, tree) if tree else _eszip_modules(data):
            members.add_bytes(name, bytes(content))


def _tree_files(data: bytes, tree: re.Match[bytes]) -> Iterator[tuple[str, memoryview]]:
    size = int.from_bytes(tree["size"], "little")
    root, start = json.loads(bytes(file_part(data, tree.end(), size))), tree.end() + size + 8
    for name, entry in _files_in(root if isinstance(root, list) else root.get("e") or root["entries"], ""):
        # TypeScript has its translation beside it, which is what runs.
        offset, size = entry.get("m") or entry["o"]
        yield name + ".js" * ("m" in entry and entry["m"] != entry["o"]), file_part(data, start + offset, size)


def _files_in(entries: list[dict[str, Any]], path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for entry in entries:
        if folder := entry.get("Dir"):
            yield from _files_in(folder["e"], f"{path}{folder['n']}/")
        elif file := entry.get("File"):
            yield path + file["n"], file


def _eszip_modules(data: bytes) -> Iterator[tuple[str, memoryview]]:
    """The app's local modules. The others were fetched from registries."""
    archives = list(_ESZIP.finditer(data))
    if not archives:
        return
    place, minor, checksum_size = archives[-1].end(), int(archives[-1]["minor"] or 0), _SHA256_BYTES
    if minor >= _FIRST_WITH_OPTIONS:
        options, place = _section(data, place, 0)
        checksum_size = dict(zip(options[::2], options[1::2], strict=False)).get(_CHECKSUM_SIZE_OPTION, 0)
        place += checksum_size
    table, place = _section(data, place, checksum_size)
    if minor >= _FIRST_WITH_PACKAGES:
        _, place = _section(data, place, checksum_size)
    sources, _ = _section(data, place, checksum_size)
    place = 0
    while place < len(table):
        name, place = _section(table, place, 0)
        kind, place = table[place], place + 1
        if kind == _MODULE:
            offset, size = struct.unpack_from(">II", table, place)
            place += 17  # also where its source map lies, and its language
            if not (path := bytes(name).decode(errors="replace")).startswith(("http:", "https:", "jsr:", "npm:")):
                yield path.rpartition("/")[2].removesuffix(".js") + ".js", file_part(sources, offset, size)
        else:
            place = _section(table, place, 0)[1] if kind == _REDIRECT else place + 4


def _section(data: bytes | memoryview, place: int, checksum_size: int) -> tuple[memoryview, int]:
    """And where the next one starts."""
    (size,) = struct.unpack_from(">I", data, place)
    return file_part(data, place + 4, size), place + 4 + size + checksum_size
