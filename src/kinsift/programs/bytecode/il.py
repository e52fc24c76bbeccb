"""The Common Intermediate Language (ECMA-335, partition III). Opcodes after the prefix FE count from 256."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift.programs.bytecode.methods import unaligned
from kinsift.programs.tokens import mix, name_hash

_PREFIX, _SWITCH, _LDSTR = 0xFE, 0x45, 0x72
_CALLS = (0x27, 0x28, 0x6F, 0x73, 0x106, 0x107)  # jmp, call, callvirt, newobj, ldftn, ldvirtftn

_SIZES = np.r_[np.ones(256, np.uint32), np.full(256, 2, np.uint32)]
_SIZES[[*range(0x0E, 0x14), 0x1F, *range(0x2B, 0x38), 0xDE, 0x112, 0x119]] += 1
_SIZES[0x109:0x10F] += 2
_SIZES[[0x20, 0x22, *range(0x27, 0x2A), *range(0x38, 0x46), *range(0x6F, 0x76), 0x79, *range(0x7B, 0x82)]] += 4
_SIZES[[0x8C, 0x8D, 0x8F, 0xA3, 0xA4, 0xA5, 0xC2, 0xC6, 0xD0, 0xDD, 0x106, 0x107, 0x115, 0x116, 0x11C]] += 4
_SIZES[[0x21, 0x23]] += 8

# Short forms are the same instruction as their long ones.
_SAME = np.arange(512)
_SAME[0x02:0x14] = [0x109] * 4 + [0x10C] * 4 + [0x10E] * 4 + list(range(0x109, 0x10F))
_SAME[0x15:0x20], _SAME[0x2B:0x38], _SAME[0xDE] = 0x20, range(0x38, 0x45), 0xDD
# The standard itself fixes these numbers, so they serve as names.
_HASHES = np.array([name_hash(f"il {opcode:03x}") for opcode in _SAME], np.uint32)


def sizes(code: bytes) -> NDArray[np.uint32]:
    """For every byte, the length of the instruction that would begin there."""
    memory = np.frombuffer(code, np.uint8)
    size = _SIZES[memory]
    prefixed, switches = np.flatnonzero(memory[:-1] == _PREFIX), np.flatnonzero(memory[:-1] == _SWITCH)
    size[prefixed] = _SIZES[256:][memory[prefixed + 1]]
    size[switches] += 4 * np.minimum(unaligned(code, "u4")[switches + 1], len(code) // 4)
    return size


class Instructions:
    def __init__(self, code: bytes, positions: NDArray) -> None:
        both = unaligned(code, "u2")[positions]
        prefixed = both & 0xFF == _PREFIX
        self.opcode = np.where(prefixed, 256 + (both >> 8), both & 0xFF)
        self.operand = unaligned(code, "i4")[np.minimum(positions + 1 + prefixed, len(code) - 1)]

    def hashes(self) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """Opcodes and shapes. The shape adds which of the first arguments is meant, and the table of a token."""
        opcodes = _HASHES[self.opcode]
        argument = np.where((self.opcode >= 0x02) & (self.opcode <= 0x05), self.opcode, 0)
        takes_token = np.isin(self.opcode, (*_CALLS, *range(0x7B, 0x81)))
        return opcodes, mix(opcodes, np.where(takes_token, self.operand >> 24, argument))

    def calls(self) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Rows, and the token of the method that each calls."""
        rows = np.flatnonzero(np.isin(self.opcode, _CALLS))
        return rows, self.operand[rows]

    def strings(self) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Rows, and the offset of the literal that each loads."""
        rows = np.flatnonzero(self.opcode == _LDSTR)
        return rows, self.operand[rows] & 0xFFFFFF

    def constants(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Rows, and the value that each loads."""
        rows = np.flatnonzero((self.opcode >= 0x15) & (self.opcode <= 0x21) & (self.opcode != 0x16))
        opcode, operand = self.opcode[rows].astype(np.int64), self.operand[rows]
        return rows, np.where(opcode < 0x1F, opcode - 0x16, np.where(opcode == 0x1F, operand.astype(np.int8), operand))
