"""What a program's file shows of whose it is. None of it is ever a feature."""

from __future__ import annotations

import re
import struct
import zlib
from contextlib import suppress
from dataclasses import dataclass

from kinsift.filetypes.elf import ElfHeaders
from kinsift.filetypes.identify import layout_of
from kinsift.filetypes.layout import DamagedFile, Layout
from kinsift.filetypes.pe import EXPORTS, PeHeaders
from kinsift.inputs.containers.survey import unread_bytes
from kinsift.inputs.extracted import Summary
from kinsift.programs.library_names import library_names
from kinsift.samples import Origin

# These lists cover builds that the built-in knowledge lacks. They are matched against the name that a file gives
# itself, in its exports, its version resource or its SONAME, and never against the name that it is stored under.
_STOCK_TOOL = re.compile(
    r"(?i)(pythonw?|javaw?|node|7z[arg]?|vc_?redist[\w.]*|dotnetinstaller|elevate)\.exe|_?(pyarmor_runtime|pytransform).*"
    r"|(7z[ar]?|ikernel|iscript|iuser|igdi|issetup|i?_?setup|ctor|objectps|advpack|w95inf\d+)\.dll"
)
_STOCK_LIBRARY = re.compile(
    r"(?i)(python[\d.]*|(vcruntime|msvc[prm]|mfc|concrt|vcomp)\d+\w*|ucrtbase|qt\d\w*|sqlite3|d3dcompiler_\d+)\.dll"
    r"|(lib)?(python[\d.]+|gcc_s|stdc\+\+|c\+\+|winpthread|crypto|ssl|ffi|egl|glesv2|ffmpeg|vk_swiftshader|vulkan)"
    r"([-_.][\w.-]*)?\.(dll|so[\d.]*)"
)
# Where interpreters and package managers keep other people's code.
_DEPENDENCY_FOLDER = re.compile(
    r"(?i)(^|[/\\])(site-packages|node_modules|lib-dynload|_internal|jre[^/\\]*|runtime[/\\](bin|lib)"
    r"|python[\d.]*[/\\](lib|dlls|scripts))[/\\]"
)
_COMPILED_MODULE = re.compile(r"(?:.*\blib[/\\](?P<top>\w+)|^(?P<at_root>\w+))(?:[/\\].*)?\.py[co]$")
_PAYLOAD_SHARE = 0.75
_ORIGINAL_NAME = "OriginalFilename\0".encode("utf-16le")
_LONGEST_NAME, _LONGEST_PATH = 128, 512
_STRING_TABLE, _SONAME = 5, 14  # tags of an ELF file's dynamic entries
# A library that takes a stock one's name to be loaded in its place exports a few functions, or only stubs.
_FEWEST_OFFERED = 16


@dataclass(frozen=True)
class Traits:
    is_script: bool = False
    is_library: bool = False
    is_signed: bool | None = None  # None where the format has no signatures; they are not verified
    seems_stock: bool = False  # by the name that it gives itself, or the folder of dependencies that it lies in
    unread_share: float = 0.0  # of appended or encoded data, where that is much
    is_mostly_payload: bool = False  # that data is nearly all of it, and no mere table


def traits_of(origin: Origin, data: bytes, program: Summary) -> Traits:
    name = name_in_holder(origin)[-_LONGEST_PATH:] if origin.holder else ""
    is_dependency = bool(_DEPENDENCY_FOLDER.search(name)) or _is_library_module(name)
    layout = layout_of(data) if origin.holder or origin.remark else None
    if layout is None:
        return Traits(is_script=program.format in ("script", "python"), seems_stock=is_dependency)
    is_signed = bool(layout.certificates) if layout.type == "pe" else None
    names = _own_names(data, layout)
    offers_much = program.offered >= _FEWEST_OFFERED
    is_stock_library = any(map(_STOCK_LIBRARY.fullmatch, names)) and bool(is_signed or offers_much)
    seems_stock = is_dependency or is_stock_library or any(map(_STOCK_TOOL.fullmatch, names))
    unread_share = unread_bytes(data, len(data)) / len(data) if origin.remark else 0.0
    is_mostly_payload = unread_share >= _PAYLOAD_SHARE and (_is_mostly_overlay(data, layout) or _is_random(data))
    return Traits(False, layout.is_library, is_signed, seems_stock, unread_share, is_mostly_payload)


def _is_mostly_overlay(data: bytes, layout: Layout) -> bool:
    return len(data) - layout.end >= _PAYLOAD_SHARE * len(data)


def _is_random(data: bytes) -> bool:
    """In its middle. Tables of real numbers look dense too, but they compress a little."""
    middle = data[len(data) // 2 : len(data) // 2 + min(len(data) // 4, 1 << 16)]
    return len(zlib.compress(middle, 1)) > 0.99 * len(middle)


def _is_library_module(name: str) -> bool:
    """Freezers lay the compiled modules of Python's own and of popular libraries beside the app's."""
    module = _COMPILED_MODULE.match(name)
    return module is not None and bool(library_names().whose("Python", module["top"] or module["at_root"]))


def name_in_holder(origin: Origin) -> str:
    return origin.id.removeprefix(f"{origin.holder.id}!") if origin.holder else origin.id


def _own_names(data: bytes, layout: Layout) -> list[str]:
    names = []
    with suppress(DamagedFile, struct.error, OverflowError):
        if layout.type == "elf":
            names.append(_soname(data))
        elif layout.type == "pe":
            names.append(_original_name(data, layout))
            names.append(_export_name(data))
    return names


def _original_name(data: bytes, layout: Layout) -> str:
    place = data.rfind(_ORIGINAL_NAME, 0, layout.end)
    text = data[place : place + 2 * _LONGEST_NAME].removeprefix(_ORIGINAL_NAME) if place >= 0 else b""
    return text.decode("utf-16le", "replace").lstrip("\0").partition("\0")[0].strip()


def _export_name(data: bytes) -> str:
    headers = PeHeaders(data)
    (address,) = struct.unpack_from("<12xI", data, headers.offset_of(headers.directories[EXPORTS][0]))
    return _text_at(data, headers.offset_of(address))


def _soname(data: bytes) -> str:
    headers = ElfHeaders(data)
    if not headers.dynamic:
        return ""
    entry = struct.Struct(headers.order + 2 * headers.word)
    count = min(headers.dynamic.size // entry.size, 256)
    values = dict(entry.unpack_from(data, headers.dynamic.offset + number * entry.size) for number in range(count))
    table = headers.offset_of(values.get(_STRING_TABLE, -1))
    return _text_at(data, table + values[_SONAME]) if table is not None and _SONAME in values else ""


def _text_at(data: bytes, place: int) -> str:
    return data[place : place + _LONGEST_NAME].partition(b"\0")[0].decode(errors="replace")
