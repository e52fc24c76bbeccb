"""Memory dumps without a usable header: bytes, and the address that they were taken from."""

from __future__ import annotations

import numpy as np

from kinsift.programs.base_address import infer_base_address
from kinsift.programs.native.extract import extract
from kinsift.programs.native.image import Image, Region, lay_out
from kinsift.programs.program import Program, UnreadableProgram

# Register moves with a REX.W prefix fill 64-bit code, and are rare in 32-bit code, where they would follow dec eax.
_WIDE_MOVES = (b"\x48\x89", b"\x48\x8b", b"\x48\x8d", b"\x48\x83")
_INSTRUCTIONS_PER_CALL = 500


def read_unmarked(data: bytes, base_address: int | None) -> Program:
    if base_address is None and (base_address := infer_base_address(data)) is None:
        raise UnreadableProgram("not a program in a known format")
    return read_dump(data, base_address)


def read_dump(data: bytes, base_address: int, architecture: str | None = None, big_endian: bool = False) -> Program:
    if not 0 <= base_address < 2**64 - len(data):
        raise UnreadableProgram("the base address does not fit 64 bits")
    if architecture is None:
        calls = _near_calls(data)
        wide = base_address >= 2**32 or 2 * sum(data.count(move) for move in _WIDE_MOVES) > max(calls, 1)
        architecture = "x86-64" if wide else "x86"
        if not calls:
            raise UnreadableProgram("not a program: no x86 code in this dump")
    regions = lay_out([Region(0, memoryview(data), executable=True)], len(data))
    word = 8 if architecture.endswith("64") else 4
    image = Image("dump", architecture, base_address, word, regions, "big" if big_endian else "little", stubs=None)
    image.movable = base_address == 0
    image.pointers = image.guessed_pointers()
    program = extract(image, data)
    # Any bytes decode to something, but only code calls the starts of its own functions.
    if program.opaque is None and len(program.calls) * _INSTRUCTIONS_PER_CALL < len(program.opcodes):
        raise UnreadableProgram("not a program: what this dump holds does not behave as code")
    return program


def _near_calls(data: bytes) -> int:
    """How many bytes could be a call with a distance under 16 MB."""
    memory = np.frombuffer(data, np.uint8)
    return int(((memory[:-4] == 0xE8) & (memory[4:] + np.uint8(1) <= 1)).sum())
