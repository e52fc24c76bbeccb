"""The instructions of the Java virtual machine (its specification, chapter 6)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift.programs.bytecode.methods import unaligned
from kinsift.programs.tokens import mix, name_hash

_BIPUSH, _SIPUSH, _LDC, _LDC_WIDE, _LDC_LONG = range(0x10, 0x15)
_ALOAD_0, _IINC, _TABLE_SWITCH, _LOOKUP_SWITCH, _WIDE = 0x2A, 0x84, 0xAA, 0xAB, 0xC4
_INVOKES = range(0xB6, 0xBB)

_SIZES = np.ones(256, np.uint32)
_SIZES[[_BIPUSH, _LDC, *range(0x15, 0x1A), *range(0x36, 0x3B), 0xA9, 0xBC]] = 2
_SIZES[[_SIPUSH, _LDC_WIDE, _LDC_LONG, _IINC, *range(0x99, 0xA9), *range(0xB2, 0xB9), 0xBB, 0xBD]] = 3
_SIZES[[0xC0, 0xC1, 0xC6, 0xC7]] = 3
_SIZES[[_WIDE, 0xC5]] = 4
_SIZES[[0xB9, 0xBA, 0xC8, 0xC9]] = 5

# Short and wide forms are one instruction. So are the calls of an instance, among which compilers choose by version.
_SAME = np.arange(256)
_SAME[[*range(0x02, 0x09), _SIPUSH]], _SAME[_LDC_WIDE] = _BIPUSH, _LDC
_SAME[0x1A:0x2E], _SAME[0x3B:0x4F] = np.repeat(range(0x15, 0x1A), 4), np.repeat(range(0x36, 0x3B), 4)
_SAME[[0xC8, 0xC9, _LOOKUP_SWITCH, 0xB7, 0xB9]] = 0xA7, 0xA8, _TABLE_SWITCH, 0xB6, 0xB6
# The specification itself fixes these numbers, so they serve as names.
_HASHES = np.array([name_hash(f"jvm {opcode:02x}") for opcode in _SAME], np.uint32)


def sizes(code: bytes) -> NDArray[np.uint32]:
    """For every byte, the length of the instruction that would begin there. Methods start at multiples of four."""
    memory = np.frombuffer(code, np.uint8)
    size = _SIZES[memory]
    size[:-1][(memory[:-1] == _WIDE) & (memory[1:] == _IINC)] = 6
    switches = np.flatnonzero((memory == _TABLE_SWITCH) | (memory == _LOOKUP_SWITCH))
    table, words = (switches + 4) & ~3, unaligned(code + bytes(16), "i4")
    second, third = (words[table + offset].byteswap().astype(np.int64) for offset in (4, 8))
    length = np.where(memory[switches] == _TABLE_SWITCH, 12 + 4 * (third - second + 1), 8 + 8 * second)
    size[switches] = np.clip(table - switches + length, 1, len(code))
    return size


class Instructions:
    def __init__(self, code: bytes, positions: NDArray) -> None:
        memory = np.frombuffer(code + bytes(2), np.uint8)
        first, self.byte = memory[positions], memory[positions + 1]
        self.opcode = np.where(first == _WIDE, self.byte, first)
        self.short = self.byte.astype(np.uint16) << 8 | memory[positions + 2]

    def hashes(self, arguments: NDArray) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """Opcodes and shapes. The shape adds how many arguments a call passes, and whether `this` is loaded."""
        opcodes = _HASHES[self.opcode]
        return opcodes, mix(opcodes, arguments + (self.opcode == _ALOAD_0))

    def pool_uses(self) -> tuple[NDArray[np.int64], NDArray[np.uint16]]:
        """Rows that load a constant or call, and the index of each in its class's constant pool."""
        rows = np.flatnonzero(np.isin(self.opcode, (_LDC, _LDC_WIDE, _LDC_LONG, *_INVOKES)))
        return rows, np.where(self.opcode[rows] == _LDC, self.byte[rows], self.short[rows])

    def immediates(self) -> NDArray[np.int64]:
        """For each row, the number that it pushes, or 0."""
        kinds = [(self.opcode >= 0x02) & (self.opcode <= 0x08), self.opcode == _BIPUSH, self.opcode == _SIPUSH]
        return np.select(kinds, [self.opcode.astype(np.int64) - 3, self.byte.view(np.int8), self.short.view(np.int16)])
