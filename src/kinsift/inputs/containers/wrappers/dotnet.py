"""Single-file .NET programs: a stock host, and then the app's files (Microsoft.NET.HostModel's Bundle/Manifest.cs)."""

from __future__ import annotations

import io
import json
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from kinsift.errors import InputError
from kinsift.filetypes.layout import file_part
from kinsift.filetypes.table import DOTNET_BUNDLE
from kinsift.inputs.containers.compression import unpacked_exactly
from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File

_RUNTIME = re.compile(
    r"(?i)(.*/)?((System|Microsoft|Presentation\w*|UIAutomation\w*|Windows\w*|mscor\w*|api-ms-win-[\w-]+)(\..*)?"
    r"|netstandard|Accessibility|ReachFramework|DirectWriteForwarder|coreclr|clr\w+|host(fxr|policy)|\w+_cor3)\.dll"
)
_MICROSOFT = "Microsoft Corporation".encode("utf-16le")
_SETTINGS = re.compile(r"(.+)\.(?:runtimeconfig|deps)\.json")


def open_dotnet_bundle(file: File, members: Members) -> None:
    data = file.read()
    place = data.find(DOTNET_BUNDLE)  # the manifest's offset stands just before it
    manifest = int.from_bytes(data[place - 8 : place], "little") if place >= 8 else 0
    if not manifest:
        return
    file_part(data, manifest, 12)
    stream = io.BytesIO(data)
    stream.seek(manifest)
    version, _, count = _numbers(stream, "<III")
    _text(stream)  # the bundle's id
    stream.seek(40 if version >= 2 else 0, io.SEEK_CUR)  # where the two settings files lie, and flags
    members.check_count(count)
    files: dict[str, tuple[int, Callable[[], bytes]]] = {}
    for _ in range(count):
        offset, size = _numbers(stream, "<QQ")
        packed_size = _numbers(stream, "<Q")[0] if version >= 6 else 0
        stream.seek(1, io.SEEK_CUR)  # its type
        stored = file_part(data, offset, packed_size or size)
        unpack = partial(unpacked_exactly, "deflate", stored, size) if packed_size else partial(bytes, stored)
        files[_text(stream)] = size, unpack
    own = {f"{match[1]}.dll" for match in map(_SETTINGS.fullmatch, files) if match}
    for name, (size, read) in files.items():
        members.charge(1, size)
        if name.endswith(".deps.json"):
            members.limits.check_file_size(size)
            own |= _project_files(read())
    for name, (size, read) in files.items():
        if name in own or not (_SETTINGS.fullmatch(name) or _is_runtime(name, size, read, members)):
            is_dependency = bool(own) and name not in own and name.lower().endswith((".dll", ".so", ".dylib"))
            members.add(name, size, read, companion=is_dependency)


def _project_files(dependencies: bytes) -> set[str]:
    """The assemblies that were built with the app, and not taken from packages."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        listed = json.loads(dependencies)
        projects = {name for name, library in listed["libraries"].items() if library["type"] == "project"}
        assets = (each for target in listed["targets"].values() for name, each in target.items() if name in projects)
        return {path.rpartition("/")[2] for each in assets for path in each.get("runtime", ())}
    return set()


def _is_runtime(name: str, size: int, read: Callable[[], bytes], members: Members) -> bool:
    """An app may name its own files as the runtime's are named, so the version resource has to agree."""
    with suppress(InputError):  # adding it will say what is wrong
        members.limits.check_file_size(size)
        return bool(_RUNTIME.fullmatch(name)) and _MICROSOFT in read()
    return False


def _numbers(stream: io.BytesIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))


def _text(stream: io.BytesIO) -> str:
    """After its length, in one or two groups of seven bits."""
    (length,) = _numbers(stream, "B")
    if length & 0x80:
        length = length & 0x7F | _numbers(stream, "B")[0] << 7
    return stream.read(length).decode(errors="replace")
