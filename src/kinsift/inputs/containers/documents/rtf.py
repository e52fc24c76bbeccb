"""The objects that an RTF document embeds. Word skips nearly anything among their hex digits, and so must we."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

from kinsift.inputs.containers.documents.contents import Content, add_contents
from kinsift.inputs.containers.documents.packages import unwrapped
from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File

_OBJECT = re.compile(rb"\\objdata(?![a-zA-Z])-?\d* ?")
_TOKEN = re.compile(rb"(?s)\\bin(?P<size>\d{1,10}) ?|\\[a-zA-Z]+-?\d* ?|\\'..|\\.|\{\s*\\\*|[{}]|(?P<text>[^\\{}]+)")
_NO_DIGITS = bytes(set(range(256)) - set(b"0123456789abcdefABCDEF"))
_EMBEDDED = 2
_NAMES_OF_OBJECT = 3  # its class, topic and item


def open_rtf(file: File, members: Members) -> None:
    members.limits.check_file_size(file.size)
    data = file.read()
    add_contents(_objects(data), members, searched=data)


def _objects(data: bytes) -> Iterator[Content]:
    place = number = 0
    while start := _OBJECT.search(data, place):
        content, place = _object_data(data, start.end())
        number += 1
        yield unwrapped(_native_data(content), f"object-{number}")


def _object_data(data: bytes, place: int) -> tuple[bytes, int]:
    """And where its group ends."""
    digits: list[bytes] = []
    is_skipped = [False]  # for each open group
    while is_skipped and (token := _TOKEN.match(data, place)):
        place, text = token.end(), b""
        if token["size"]:
            text = data[place : place + int(token["size"])].hex().encode()
            place += len(text) // 2
        elif token["text"]:
            text = token["text"].translate(None, _NO_DIGITS)
        elif token[0].startswith(b"{"):
            is_skipped.append(is_skipped[-1] or token[0].endswith(b"*"))
        elif token[0] == b"}":
            is_skipped.pop()
        if text and not is_skipped[-1]:
            digits.append(text)
    spelled = b"".join(digits)
    return bytes.fromhex(spelled[: len(spelled) & ~1].decode()), place


def _native_data(content: bytes) -> bytes:
    """Of an embedded object ([MS-OLEDS] 2.2.5), or else all of it."""
    if content[4:8] != struct.pack("<I", _EMBEDDED):
        return content
    place = 8
    for _ in range(_NAMES_OF_OBJECT):
        place += 4 + int.from_bytes(content[place : place + 4], "little")
    size = int.from_bytes(content[place : place + 4], "little")
    return content[place + 4 : place + 4 + size] or content
