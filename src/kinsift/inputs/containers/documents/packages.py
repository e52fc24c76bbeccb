"""A file that the Object Packager wrapped, as Office and RTF embed it."""

from __future__ import annotations

import re

from kinsift.filetypes.layout import file_part
from kinsift.filetypes.table import COMMAND_LINE
from kinsift.inputs.containers.documents.contents import Content

# Its label and path, two words of flags, a temporary path with its length, and the file's size.
_PACKAGE = re.compile(rb"(?s)\x02\0(?P<label>[^\0]*)\0(?P<path>[^\0]*)\0.{8}[^\0]*\0(?P<size>.{4})")
_COMMAND = re.compile(rb"\x02\0[^\0]*\0[^\0]*\0..\x01\0(?P<command>[^\0]+)", re.DOTALL)


def unwrapped(native: bytes, name: str) -> Content:
    """The native data of any other class of object stays as it is, under `name`."""
    if link := _COMMAND.match(native):
        return Content(COMMAND_LINE, link["command"])
    if not (package := _PACKAGE.match(native)):
        return Content(name, native, is_part=True)
    label = (package["path"] or package["label"]).decode("cp1252", "replace").rpartition("\\")[2]
    size = int.from_bytes(package["size"], "little")
    return Content(label or name, bytes(file_part(native, package.end(), size)))
