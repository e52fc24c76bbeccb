"""Dalvik instructions (Android's "Dalvik bytecode format")."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift.programs.tokens import mix, name_hash

# Length in 16-bit units of each opcode, sixteen to a group.
_LENGTHS = (
    "1123123123111111 1112322352232112 2122333112333222 2222222222222211 1111222222222222 2222222222222222 "
    "2222222222222233 3331333331111111 1111111111111111 2222222222222222 2222222222222222 1111111111111111 "
    "1111111111111111 2222222222222222 2221111111111111 1111111111443322"
)
_UNITS = np.array([int(digit) for digit in _LENGTHS if digit != " "], np.uint32)
_PACKED_SWITCH, _SPARSE_SWITCH, _ARRAY_DATA = 0x100, 0x200, 0x300
_STRING, _STRING_JUMBO = 0x1A, 0x1B
_INVOKES = [*range(0x6E, 0x73), *range(0x74, 0x79), 0xFA, 0xFB]

# Forms that differ only in how many bits they spend on registers or values are one instruction.
_SAME = np.arange(256)
for _first, _last in (
    (0x01, 0x03),
    (0x04, 0x06),
    (0x07, 0x09),
    (0x12, 0x15),
    (0x16, 0x19),
    (0x1A, 0x1B),
    (0x24, 0x25),
    (0x28, 0x2A),
):
    _SAME[_first : _last + 1] = _first
_SAME[0x74:0x79], _SAME[0xB0:0xD0], _SAME[0xD8:0xE0] = range(0x6E, 0x73), range(0x90, 0xB0), range(0xD0, 0xD8)
# The format itself fixes these numbers, so they serve as names.
_HASHES = np.array([name_hash(f"dalvik {opcode:02x}") for opcode in _SAME], np.uint32)


def sizes(units: NDArray[np.uint16]) -> NDArray[np.uint32]:
    """For every unit, the length of the instruction or table that would begin there."""
    size = _UNITS[units & 0xFF]
    rows = np.flatnonzero(is_table(units[:-3]))
    kind, second = units[rows], units[rows + 1].astype(np.int64)
    count = units[rows + 2] | units[rows + 3].astype(np.int64) << 16
    table = np.where(
        kind == _PACKED_SWITCH,
        4 + 2 * second,
        np.where(kind == _SPARSE_SWITCH, 2 + 4 * second, 4 + (second * count + 1) // 2),
    )
    size[rows] = np.minimum(table, len(units))
    return size


def is_table(units: NDArray) -> NDArray[np.bool_]:
    return (units == _PACKED_SWITCH) | (units == _SPARSE_SWITCH) | (units == _ARRAY_DATA)


class Instructions:
    def __init__(self, units: NDArray[np.uint16], positions: NDArray) -> None:
        first, second, third = (units.take(positions + shift, mode="clip") for shift in range(3))
        self.opcode, self.high = (first & 0xFF).astype(np.uint8), (first >> 8).astype(np.uint8)
        self.short, self.long = second, second | third.astype(np.uint32) << 16

    def hashes(self) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """Opcodes and shapes. Every operand is a register, so the shape adds how many a call passes."""
        opcodes = _HASHES[self.opcode]
        arguments = np.where(self.opcode < 0x73, self.high >> 4, self.high) * np.isin(self.opcode, _INVOKES)
        return opcodes, mix(opcodes, arguments)

    def invocations(self) -> tuple[NDArray[np.int64], NDArray[np.uint16]]:
        """Rows, and the index of the method that each invokes."""
        rows = np.flatnonzero(np.isin(self.opcode, _INVOKES))
        return rows, self.short[rows]

    def strings(self) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
        """Rows, and the index of the string that each loads."""
        rows = np.flatnonzero((self.opcode == _STRING) | (self.opcode == _STRING_JUMBO))
        return rows, np.where(self.opcode[rows] == _STRING, self.short[rows], self.long[rows])

    def constants(self) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Rows, and the value that each holds."""
        value = np.zeros(len(self.opcode), np.int32)
        for opcodes, values in (
            ([0x12], self.high.view(np.int8) >> 4),
            ([0x13, 0x16, *range(0xD0, 0xD8)], self.short.view(np.int16)),
            ([0x14, 0x17, 0x18], self.long.view(np.int32)),
            ([0x15], (self.long << 16).view(np.int32)),
            (list(range(0xD8, 0xE3)), self.short.view(np.int16) >> 8),
        ):
            np.copyto(value, values, where=np.isin(self.opcode, opcodes))
        # The build tools number an app's resources from 0x7F000000: addresses, in effect.
        rows = np.flatnonzero((value != 0) & (value >> 22 != 0x7F000000 >> 22))
        return rows, value[rows]
