"""Outlook's own forms of mail: .msg files ([MS-OXMSG]) and winmail.dat ([MS-OXTNEF])."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

from kinsift.errors import InputError
from kinsift.inputs.containers.compound import Streams
from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File

_PROPERTY = "__substg1.0_"
_DATA = "37010102"
_NAMES = {"3707001F": "utf-16le", "3707001E": "cp1252", "3704001F": "utf-16le", "3704001E": "cp1252"}

_ATTRIBUTE = struct.Struct("<BII")  # its level, tag and size; a checksum follows its value
_NEW_ATTACHMENT, _TITLE, _CONTENT, _PROPERTIES = 0x9002, 0x8010, 0x800F, 0x9005
_FIRST_ATTRIBUTE = 6
# A property's type and tag, its one value, and that value's size.
_LONG_NAME = re.compile(rb"(?s)(?P<type>[\x1e\x1f])\0\x07\x37\x01\0\0\0(?P<size>.{4})")
_OBJECT = re.compile(rb"(?s)(?P<type>\x0d\0|\x02\x01)\x01\x37\x01\0\0\0(?P<size>.{4})")
_INTERFACE_BYTES = 16  # in front of an object, such as a forwarded message


def open_msg(file: File, members: Members) -> None:
    """The attachments, also those of forwarded messages."""
    streams = Streams(file, members)
    present = set(streams.names)
    folders = [name.removesuffix(_DATA) for name in streams.names if name.endswith(_PROPERTY + _DATA)]
    for number, folder in enumerate(folders, 1):
        tags = [tag for tag in _NAMES if folder + tag in present]
        name = streams.read(folder + tags[0]).decode(_NAMES[tags[0]], "replace").rstrip("\0") if tags else ""
        members.add_bytes(name or f"attachment-{number}", streams.read(folder + _DATA))


def open_tnef(file: File, members: Members) -> None:
    members.limits.check_file_size(file.size)
    for number, attributes in enumerate(_attachments(file.read()), 1):
        properties = attributes.get(_PROPERTIES, b"")
        name = attributes.get(_TITLE, b"").decode("cp1252", "replace")
        if found := _LONG_NAME.search(properties):
            name = _value(found).decode("utf-16le" if found["type"] == b"\x1f" else "cp1252", "replace")
        content = attributes.get(_CONTENT)
        if found := _OBJECT.search(properties):
            content = _value(found)[_INTERFACE_BYTES if found["type"] == b"\x0d\0" else 0 :]
        if content is not None:
            members.add_bytes(name.rstrip("\0") or f"attachment-{number}", content)


def _attachments(data: bytes) -> Iterator[dict[int, bytes]]:
    place = _FIRST_ATTRIBUTE
    attachment: dict[int, bytes] | None = None
    while place + _ATTRIBUTE.size <= len(data):
        _, tag, size = _ATTRIBUTE.unpack_from(data, place)
        start, tag = place + _ATTRIBUTE.size, tag & 0xFFFF
        value, place = data[start : start + size], start + size + 2
        if tag == _NEW_ATTACHMENT:
            yield from filter(None, [attachment])
            attachment = {}
        if place > len(data) or (tag == _CONTENT and data[place - 2 : place] != _checksum(value)):
            raise InputError("damaged or cut short: a part of the message fails its checksum")
        if attachment is not None:
            attachment[tag] = value
    yield from filter(None, [attachment])


def _checksum(value: bytes) -> bytes:
    return (sum(value) & 0xFFFF).to_bytes(2, "little")


def _value(found: re.Match[bytes]) -> bytes:
    return found.string[found.end() : found.end() + int.from_bytes(found["size"], "little")]
