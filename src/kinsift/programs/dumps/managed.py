"""A .NET assembly whose PE header is gone. Its code and metadata lie in one section, so one shift places them all."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass
from itertools import islice

import numpy as np

from kinsift.filetypes.pe import SECTOR
from kinsift.programs.bytecode.dotnet import read_dotnet
from kinsift.programs.bytecode.metadata import METADATA_ROOT, Metadata
from kinsift.programs.dumps.landmarks import memory_of, words_at
from kinsift.programs.native.image import Image, Region, lay_out
from kinsift.programs.program import Program, UnreadableProgram

_VERSION = re.compile(rb"v[124]\.\d\.\d{4,5}\0")
_VERSION_PLACE = 16
_CLR_HEADER = re.compile(rb"(?s)H\0\0\0\x02\0[\0\x05]\0(....)")
_USUAL_BASE = 0x400000
_FAT = 0x3003
_MOST_TRIES, _MOST_METHODS = 16, 256
_MOST_UNSTORED = 16 << 20
_SHIFTS_TRIED = SECTOR * np.arange(-128, 33)


@dataclass(frozen=True)
class Assembly:
    offset: int  # of its metadata
    shift: int  # an address there, less its offset


def find_assemblies(data: bytes) -> list[Assembly]:
    versions = islice(_VERSION.finditer(data, _VERSION_PLACE), _MOST_TRIES)
    roots = [match.start() - _VERSION_PLACE for match in versions]
    shifts = ((root, _shift(data, root)) for root in roots if METADATA_ROOT.match(data, root))
    return [Assembly(root, shift) for root, shift in shifts if shift is not None]


def read_assembly(data: bytes, assembly: Assembly) -> Program:
    # All that the reader wants of the runtime's header is the metadata's address.
    header = struct.pack("<8xII", assembly.offset + assembly.shift, len(data))
    regions = [Region(assembly.shift, memoryview(data), executable=False)]
    regions = [Region(0, memoryview(header), executable=False), *lay_out(regions, len(data))]
    return read_dotnet(Image("", "", _USUAL_BASE, 4, regions), data, 0)


def _shift(data: bytes, root: int) -> int | None:
    """The one that puts the most methods on a method's header: as the runtime's header says, or some sectors."""
    try:
        methods = Metadata(memoryview(data)[root:]).tables["MethodDef"][:, 0]
    except (UnreadableProgram, struct.error, StopIteration):
        return None
    methods = methods[methods > 0][:_MOST_METHODS]
    headers = list(_CLR_HEADER.finditer(data, 0, root))[-_MOST_TRIES:]
    stated = [int.from_bytes(header[1], "little") - root for header in reversed(headers)]
    shifts = np.r_[np.array(stated, np.int64), _SHIFTS_TRIED]
    shifts = shifts[(root + shifts > _VERSION_PLACE) & (shifts < _MOST_UNSTORED)]
    heads = words_at(memory_of(data), methods - shifts[:, None], "<u2")
    is_fat, is_tiny = heads & 0xF003 == _FAT, heads & 3 == 2
    sound = (is_fat | is_tiny).sum(axis=1)
    return int(shifts[sound.argmax()]) if sound.max(initial=0) >= max(0.9 * len(methods), 1) else None
