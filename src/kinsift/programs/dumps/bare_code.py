"""Code with no tables at all: shellcode, a slice of a program, or a dump that has lost its imports."""

from __future__ import annotations

from typing import Literal

import numpy as np

from kinsift._util.arrays import integers
from kinsift.programs.dumps import landmarks
from kinsift.programs.dumps.base_address import infer_base_address
from kinsift.programs.dumps.recognition import WINDOW, FoundCode, find_code, likely_windows
from kinsift.programs.native.extract import extract
from kinsift.programs.native.image import Image, regions_around
from kinsift.programs.program import Program, UnreadableProgram, UnsupportedProgram

_INSTRUCTIONS_PER_CALL = 500
_FEWEST_CODE = 0.1  # of a file whose code is neither at its start nor at its end
_EDGE_BYTES = 8 << 10
_UNKNOWN = "not a program in a known format"


def read_bare_code(data: bytes, base_address: int | None) -> Program:
    found = find_code(data)
    if base_address is None and found:
        base_address = infer_base_address(data)
    if found and (base_address is not None or _is_mainly_code(data, found)):
        sites, targets = landmarks.calls(landmarks.memory_of(data), fewest_callers=3)
        inside = (found.windows[:, None] + np.linspace(WINDOW // 4, WINDOW // 2, 4, dtype=int)).ravel()
        code = landmarks.code_extent(data, np.r_[sites, targets, inside[inside < len(data)]])
        return _read(data, base_address or 0, found.architecture, code or range(len(data)))
    if base_address is not None:
        is_wide = base_address >= 2**32 or landmarks.looks_wide(data)
        return read_dump(data, base_address, "x86-64" if is_wide else "x86")
    if found or len(likely_windows(landmarks.memory_of(data))) * WINDOW >= len(data):
        raise UnsupportedProgram(f"{_UNKNOWN}; if it is a memory dump, give its address with --base-address")
    raise UnreadableProgram(_UNKNOWN)


def read_dump(data: bytes, base_address: int, architecture: str, big_endian: bool = False) -> Program:
    """For bytes that the user says are a dump."""
    program = _read(data, base_address, architecture, range(len(data)), big_endian)
    # Any bytes decode to something, but only code calls the starts of its own functions.
    if not len(program.calls) or len(program.calls) * _INSTRUCTIONS_PER_CALL < len(program.opcodes):
        raise UnreadableProgram("not a program: what this dump holds does not behave as code")
    return program


def _is_mainly_code(data: bytes, found: FoundCode) -> bool:
    """Or else it begins or ends with code, as a loader beside its payload does."""
    first, last = len(data) - len(data.lstrip(b"\0")), len(data.rstrip(b"\0"))
    is_at_edge = found.windows[0] < first + _EDGE_BYTES or found.windows[-1] > last - _EDGE_BYTES
    return bool(found.share >= _FEWEST_CODE or is_at_edge)


def _read(data: bytes, base_address: int, architecture: str, code: range, big_endian: bool = False) -> Program:
    if not 0 <= base_address < 2**64 - len(data):
        raise UnreadableProgram("the base address does not fit 64 bits")
    word = 8 if architecture.endswith("64") else 4
    order: Literal["little", "big"] = "big" if big_endian else "little"
    image = Image("dump", architecture, base_address, word, regions_around(data, code), order, stubs=None)
    image.starts = integers([code.start])
    image.movable = base_address == 0
    image.pointers = image.guessed_pointers()
    return extract(image, data)
