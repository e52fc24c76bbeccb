"""RISC-V instructions, of either width, compressed ones included (The RISC-V Instruction Set Manual, volume I)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift.programs.native.code import Code, Flow, Frame
from kinsift.programs.native.forms import NONE, Form, Operand, Registers, Rule, at, bits, signed, signed_at
from kinsift.programs.native.image import Image
from kinsift.programs.native.operations import Mnemonics
from kinsift.programs.native.risc import Control, Processor, Words, blocks, name_mnemonics, split_halves

_RA, _SP, _GP, _T3 = 1, 2, 3, 28
_NOP = 0x0001


def sweep(image: Image, pieces: Sequence[Sequence[int]]) -> Code:
    return Code.join(_decode(image, start + start % 2, end) for start, end in blocks(image, pieces))


def _decode(image: Image, start: int, end: int) -> Code:
    half = image.numbers(start, max(end - start, 0) // 2, "u2")
    rows, is_wide = split_halves(half & 3 == 3, np.ones(len(half), bool))
    code = Words(start + 2 * rows, half[rows] | is_wide * np.r_[half, 0][rows + 1] << 16)
    word = code.word
    code.mark_all(_CONTROLS + (_SHORT_CALL,) * (image.word == 4))
    code.plain[np.isin(word & 0x7F, (0x03, 0x07, 0x23, 0x27))] &= 0x707F
    code.plain[word & 0x5F == 0x17] &= 0xFFF  # lui, auipc
    code.plain[(word & 0x707F == 0x13) & (word >> 20 > 0)] |= 0xFFF00000  # addi
    opens_frame = np.r_[code.where(0x800FFFFF, 0x80010113), code.where(0xFF83, 0x7101, 0x1101)]  # lowers sp
    code.frame[opens_frame] = Frame.PROLOGUE
    decoded = code.folded(image, _PROCESSORS[image.word], np.where(is_wide, 4, 2))
    decoded.flow[(decoded.flow < Flow.NOP) & is_wide & (bits(word, 7, 5) == _T3)] = Flow.SETUP
    return decoded


def _name(mode: int, words: NDArray) -> NDArray[np.uint32]:
    # A no-op after each instruction keeps a bad one from reaching the next.
    slots = np.column_stack([words & 0xFFFF, np.where(words & 3 == 3, words >> 16, _NOP), np.full(len(words), _NOP)])
    mode |= capstone.CS_MODE_RISCVC
    return name_mnemonics(capstone.CS_ARCH_RISCV, mode, slots.astype("<u2").tobytes(), _MNEMONICS, 6)


def _scattered(top: int, *places: int | tuple[int, int] | None, sign: bool = False) -> Operand:
    """An immediate as the manual writes it: from bit `top` of the word down, the bits of the value that stand there."""
    targets = [
        bit for place in places for bit in (range(place[0], place[1] - 1, -1) if isinstance(place, tuple) else [place])
    ]

    def value(words: NDArray) -> NDArray[np.int64]:
        found = np.zeros_like(words)
        for index, bit in enumerate(targets):
            if bit is not None:
                found |= (words >> top - index & 1) << bit
        return signed(found, max(bit for bit in targets if bit is not None) + 1) if sign else found

    return value


def _short(low: int) -> Operand:
    """Three bits name one of x8 to x15."""
    return lambda words: 8 + bits(words, low, 3)


_GAP = (None,) * 3
_D, _S, _T, _IMMEDIATE = at(7, 5), at(15, 5), at(20, 5), signed_at(20, 12)
_HIGH, _LOW, _OTHER = _short(7), _short(2), at(2, 5)
_SMALL = _scattered(12, 5, *(None,) * 5, (4, 0), sign=True)
_SHIFT = _scattered(12, 5, *(None,) * 5, (4, 0))
_SHORT_JUMP = _scattered(12, 11, 4, (9, 8), 10, 6, 7, (3, 1), 5, sign=True)
_LONG_JUMP = _scattered(31, 20, (10, 1), 11, (19, 12), sign=True)
_WORD_OFFSET, _DOUBLE_OFFSET = _scattered(12, (5, 3), *_GAP, 2, 6), _scattered(12, (5, 3), *_GAP, (7, 6))
_SHORT_CALL = Control(0xE003, 0x2001, Flow.CALL, _SHORT_JUMP, 0x1FFC)
_CONTROLS = (
    Control(0x7F, 0x63, Flow.BRANCH, _scattered(31, 12, (10, 5), *(None,) * 13, (4, 1), 11, sign=True), 0xFE000F80),
    Control(0x7F, 0x6F, Flow.CALL, _LONG_JUMP, 0xFFFFF000),
    Control(0xFFF, 0x6F, Flow.JUMP, _LONG_JUMP),
    Control(0x707F, 0x67, Flow.JUMP_INDIRECT, operand=0xFFF00000),
    Control(0x7FFF, 0x67 | _RA << 7, Flow.CALL_INDIRECT),
    Control(0xFFFFFFFF, 0x8067, Flow.RETURN),
    Control(0xFFFFFFFF, 0x100073, Flow.RETURN),  # ebreak
    Control(0xFFFFFFFF, 0x13, Flow.NOP),
    Control(0xC003, 0xC001, Flow.BRANCH, _scattered(12, 8, (4, 3), *_GAP, (7, 6), (2, 1), 5, sign=True), 0x1C7C),
    Control(0xE003, 0xA001, Flow.JUMP, _SHORT_JUMP, 0x1FFC),
    Control(0xF07F, 0x8002, Flow.JUMP_INDIRECT),
    Control(0xF07F, 0x9002, Flow.CALL_INDIRECT),
    Control(0xFFFF, 0x8082, Flow.RETURN),
    Control(0xFFFF, 0x9002, Flow.RETURN),  # ebreak
    Control(0xFFFF, _NOP, Flow.NOP),
    Control(0xFFFF, 0, Flow.ZEROS),
)


def _store_offset(words: NDArray) -> NDArray[np.int64]:
    return signed(words >> 25 << 5 | bits(words, 7, 5), 12)


def _size(words: NDArray) -> NDArray[np.int64]:
    return 1 << bits(words, 12, 2)


_FORMS = (
    Form(0x7F, 0x57),  # vectors are newer than the disassembler
    Form(0x7F, 0x37, Rule.SET, _D, number=signed_at(12, 20, 1 << 12), upper=True),  # lui
    Form(0x7F, 0x17, Rule.SET, _D, number=signed_at(12, 20, 1 << 12), pc=1, upper=True),  # auipc
    Form(0x707F, 0x67, Rule.TRANSFER, NONE, _S, _IMMEDIATE),
    Form(0x7F, 0x63, Rule.OTHER, NONE, _S, second=_T),
    Form(0x7F, 0x03, Rule.LOAD, _D, _S, _IMMEDIATE, width=_size),
    Form(0x7F, 0x07, Rule.LOAD, NONE, _S, _IMMEDIATE, width=_size),
    Form(0x7F, 0x23, Rule.STORE, NONE, _S, _store_offset, _T, _size),
    Form(0x7F, 0x27, Rule.STORE, NONE, _S, _store_offset),
    Form(0x77, 0x13, Rule.OTHER, _D, _S, _IMMEDIATE),
    Form(0x7077, 0x0013, Rule.ADD, _D, _S, _IMMEDIATE),
    Form(0xFC007077, 0x1013, Rule.SHIFT, _D, _S, at(20, 6)),
    Form(0x7077, 0x5013, Rule.OTHER, _D, _S, at(20, 6)),
    # Compilers test x < n here, and x <= n - 1 on processors with flags.
    Form(0x607F, 0x2013, Rule.OTHER, _D, _S, lambda w: signed(w >> 20, 12) - 1),
    Form(0x77, 0x33, Rule.OTHER, _D, _S, second=_T),
    Form(0xFE00707F, 0x33, Rule.SUM, _D, _S, second=_T),
    Form(0x7F, 0x2F, Rule.OTHER, _D),  # atomic
    Form(0xE003, 0x0000, Rule.ADD, _LOW, _SP, _scattered(12, (5, 4), (9, 6), 2, 3)),
    Form(0xE003, 0x4000, Rule.LOAD, _LOW, _HIGH, _WORD_OFFSET, width=4),
    Form(0xE003, 0xC000, Rule.STORE, NONE, _HIGH, _WORD_OFFSET, _LOW, 4),
    Form(0x6003, 0x2000, Rule.LOAD, NONE, _HIGH, _DOUBLE_OFFSET, width=8),  # fld, fsd
    Form(0xE003, 0x0001, Rule.ADD, _D, _D, _SMALL),
    Form(0xE003, 0x4001, Rule.SET, _D, number=_SMALL),
    Form(0xE003, 0x6001, Rule.SET, _D, number=lambda w: signed(w >> 7 & 32 | w >> 2 & 31, 6) << 12, upper=True),
    Form(0xEF83, 0x6101, Rule.OTHER, _SP),
    Form(0xE803, 0x8001, Rule.OTHER, _HIGH, _HIGH, _SHIFT),
    Form(0xEC03, 0x8801, Rule.OTHER, _HIGH, _HIGH, _SMALL),
    Form(0xEC03, 0x8C01, Rule.OTHER, _HIGH, _HIGH, second=_LOW),
    Form(0xE003, 0x0002, Rule.SHIFT, _D, _D, _SHIFT),
    Form(0x6003, 0x2002, Rule.LOAD, NONE, _SP),  # fldsp, fsdsp
    Form(0xE003, 0x4002, Rule.LOAD, _D, _SP, width=4),
    Form(0xE003, 0xC002, Rule.STORE, NONE, _SP, _scattered(12, (5, 2), (7, 6)), _OTHER, 4),
    Form(0xF003, 0x8002, Rule.ADD, _D, _OTHER),
    Form(0xF003, 0x9002, Rule.SUM, _D, _D, second=_OTHER),
    Form(0xE07F, 0x8002, Rule.TRANSFER, NONE, _D),
)
_WIDE_FORMS = (
    Form(0xE003, 0x6000, Rule.LOAD, _LOW, _HIGH, _DOUBLE_OFFSET, width=8),
    Form(0xE003, 0xE000, Rule.STORE, NONE, _HIGH, _DOUBLE_OFFSET, _LOW, 8),
    Form(0xE003, 0x2001, Rule.ADD, _D, _D, _SMALL),
    Form(0xE003, 0x6002, Rule.LOAD, _D, _SP, width=8),
    Form(0xE003, 0xE002, Rule.STORE, NONE, _SP, _scattered(12, (5, 3), (8, 6)), _OTHER, 8),
)
_NAMES = {
    "SYSTEM": "ecall|fence.*|amo.*|(lr|sc)\\..*",
    "LOAD": "f?l[bhwd](u|sp)?",
    "STORE": "f?s[bhwd](sp)?",
    "FLOAT": "f.*",
    "MOVE": "mv|li|lui",
    "ADD": "add.*",
    "SUBTRACT": "subw?",
    "MULTIPLY": "mul.*",
    "DIVIDE": "div.*|rem.*",
    "AND": "andi?",
    "OR": "ori?",
    "XOR": "xori?",
    "NEGATE": "negw?|not",
    "SHIFT_LEFT": "sll.*",
    "SHIFT_RIGHT": "sr[la].*",
    "EXTEND": "sext.*",
    "COMPARE": "slt.*",
    "SELECT": "s(eq|ne|gt)z",
}
_MNEMONICS = Mnemonics(**{operation: f"(c\\.)?({names})" for operation, names in _NAMES.items()})
_REGISTERS = Registers(_SP, (1, 5, 6, 7, *range(10, 18), *range(28, 32)), zero=0, global_pointer=_GP)
_PROCESSORS = {
    4: Processor(partial(_name, capstone.CS_MODE_RISCV32), _FORMS, _REGISTERS),
    8: Processor(partial(_name, capstone.CS_MODE_RISCV64), _FORMS + _WIDE_FORMS, _REGISTERS),
}
