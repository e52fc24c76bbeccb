"""Single-file .NET programs: a stock host, and then the app's files (Microsoft.NET.HostModel's Bundle/Manifest.cs)."""

from __future__ import annotations

import io
import re
import struct
from functools import partial
from typing import Any

from kinsift.filetypes.table import DOTNET_BUNDLE
from kinsift.inputs.containers.compression import unpacked_exactly
from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File

_RUNTIME = re.compile(
    r"(?i)(.*/)?((System|Microsoft|Presentation\w*|UIAutomation\w*|Windows\w*|mscor\w*|api-ms-win-[\w-]+)(\..*)?"
    r"|netstandard|Accessibility|ReachFramework|DirectWriteForwarder|coreclr|clr\w+|host(fxr|policy)|\w+_cor3)\.dll"
)
_SETTINGS = re.compile(r"(.+)\.(?:runtimeconfig|deps)\.json")


def open_dotnet_bundle(file: File, members: Members) -> None:
    data = file.read()
    place = data.find(DOTNET_BUNDLE)  # the manifest's offset stands just before it
    manifest = int.from_bytes(data[place - 8 : place], "little") if place >= 8 else 0
    if not manifest:
        return
    stream = io.BytesIO(data)
    stream.seek(manifest)
    version, _, count = _numbers(stream, "<III")
    _text(stream)  # the bundle's id
    stream.seek(40 if version >= 2 else 0, io.SEEK_CUR)  # where the two settings files lie, and flags
    members.check_count(count)
    files = {}
    for _ in range(count):
        offset, size = _numbers(stream, "<QQ")
        packed_size = _numbers(stream, "<Q")[0] if version >= 6 else 0
        stream.seek(1, io.SEEK_CUR)  # its type
        files[_text(stream)] = memoryview(data)[offset:][: packed_size or size], size, bool(packed_size)
    apps = {f"{match[1]}.dll" for match in map(_SETTINGS.fullmatch, files) if match}
    for name, (packed, size, is_compressed) in files.items():
        if name in apps or not (_RUNTIME.fullmatch(name) or _SETTINGS.fullmatch(name)):
            members.charge(1, size)
            read = partial(unpacked_exactly, "deflate", packed, size) if is_compressed else packed.tobytes
            is_dependency = bool(apps) and name not in apps and name.lower().endswith((".dll", ".so", ".dylib"))
            members.add(name, size, read, companion=is_dependency)


def _numbers(stream: io.BytesIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))


def _text(stream: io.BytesIO) -> str:
    """After its length, in one or two groups of seven bits."""
    (length,) = _numbers(stream, "B")
    if length & 0x80:
        length = length & 0x7F | _numbers(stream, "B")[0] << 7
    return stream.read(length).decode(errors="replace")
