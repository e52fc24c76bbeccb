"""AutoIt's compiled scripts and AutoHotkey's, whose early releases took over AutoIt's format."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator

import pefile
from autoit_ripper import autoit_unpack
from autoit_ripper.utils import AutoItVersion, ByteStream

from kinsift.errors import InputError
from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File

# A fixed number, which tools that protect scripts change, and then the format's name.
_COMPILED = re.compile(rb"(?s)AU3!(?P<version>EA0[56])(?=.{16}(?:\x6b\x43\xca\x52|\xff\x6d\xb0\xce))")
_SCRIPT_NAMES = (">AUTOHOTKEY SCRIPT<", ">AHK WITH ICON<", "1")
_RAW_DATA = 10  # the type of resource

logging.getLogger("autoit_ripper").setLevel(logging.CRITICAL)


def open_autoit(file: File, members: Members) -> None:
    """The script, as source, and the files that it installs."""
    data = file.read()
    if compiled := _COMPILED.search(data):
        version = AutoItVersion[compiled["version"].decode()]
        if not (files := autoit_unpack.parse_all(ByteStream(data[compiled.end() :]), version)):
            raise InputError("damaged or cut short: its script fails its checksum")
        for name, content in files:
            members.add_bytes(name, content)


def open_autohotkey(file: File, members: Members) -> None:
    data = file.read()
    if autoit_unpack.JB01_MAGIC + b"\x03" in data:
        start = data.rindex(autoit_unpack.JB01_MAGIC + b"\x03")
        files = autoit_unpack.unpack_jb01(data[start:]) or []
    else:
        files = [("script.ahk" if name in _SCRIPT_NAMES else name, content) for name, content in _raw_resources(data)]
    for name, content in files:
        members.add_bytes(name, content)


def _raw_resources(data: bytes) -> Iterator[tuple[str, bytes]]:
    image = pefile.PE(data=data, fast_load=True)
    image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_RESOURCE"]])
    types = image.DIRECTORY_ENTRY_RESOURCE.entries if hasattr(image, "DIRECTORY_ENTRY_RESOURCE") else ()
    for entry in (entry for type in types if type.id == _RAW_DATA for entry in type.directory.entries):
        place = entry.directory.entries[0].data.struct
        yield str(entry.name or entry.id), image.get_data(place.OffsetToData, place.Size)
