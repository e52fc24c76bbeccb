"""The memory of a whole process as CAPE and Cuckoo save it (memory/PID.dmp): each stretch after a header."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from functools import partial
from typing import BinaryIO

from kinsift.errors import InputError
from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File

_HEADER = struct.Struct("<QI4xII")  # address, size, kind and protection
_EXECUTABLE = 0xF0


@dataclass
class _Region:
    address: int
    kind: int
    size: int = 0
    may_be_code: bool = False
    parts: list[tuple[int, int]] = field(default_factory=list)  # offset and size in the file


def open_process_memory(file: File, members: Members) -> None:
    """Each region that may hold code is named as CAPE would name it, which states its address."""
    process = "".join(filter(str.isdecimal, file.name)) or "0"
    with file.open() as stream:
        regions, is_whole = _regions(stream, file.size, members)
        for region in (region for region in regions if region.may_be_code):
            members.charge(1, region.size)
            name = f"{process}_{region.address:#010x}"
            members.add(name, region.size, partial(_content, stream, region))
    if not is_whole:
        raise InputError("cut short or damaged: its last stretch of memory is not whole")


def _regions(stream: BinaryIO, file_size: int, members: Members) -> tuple[list[_Region], bool]:
    """Neighbours of one kind are joined, up to the next program's header."""
    regions: list[_Region] = []
    offset = stretches = 0
    while offset + _HEADER.size <= file_size:
        members.check_count(stretches := stretches + 1)
        stream.seek(offset)
        address, size, kind, protection = _HEADER.unpack(stream.read(_HEADER.size))
        if not size or offset + _HEADER.size + size > file_size:
            break
        begins_program = stream.read(2) == b"MZ"
        if (
            begins_program
            or not regions
            or (regions[-1].address + regions[-1].size, regions[-1].kind) != (address, kind)
        ):
            regions.append(_Region(address, kind))
        region = regions[-1]
        region.size += size
        region.may_be_code |= begins_program or bool(protection & _EXECUTABLE)
        region.parts.append((offset + _HEADER.size, size))
        offset += _HEADER.size + size
    return regions, offset == file_size


def _content(stream: BinaryIO, region: _Region) -> bytes:
    content = bytearray()
    for offset, size in region.parts:
        stream.seek(offset)
        content += stream.read(size)
    return bytes(content)
