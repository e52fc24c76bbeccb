"""SPARC instructions, of either width (The SPARC Architecture Manual, version 9)."""

from __future__ import annotations

from collections.abc import Sequence

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift.programs.description import Operation
from kinsift.programs.native.code import Code, Flow, Frame
from kinsift.programs.native.forms import NONE, Form, Operands, Registers, Rule, at, bits, signed, signed_at
from kinsift.programs.native.image import Image
from kinsift.programs.native.operations import Mnemonics
from kinsift.programs.native.risc import Control, Processor, Words, blocks, name_mnemonics

_SP, _FP = 14, 30
_RETL = 0x81C3E008


def sweep(image: Image, pieces: Sequence[Sequence[int]]) -> Code:
    return Code.join(_decode(image, start + -start % 4, end) for start, end in blocks(image, pieces))


def _decode(image: Image, start: int, end: int) -> Code:
    word = image.numbers(start, max(end - start, 0) // 4, "u4")
    code = Words(start + 4 * np.arange(len(word)), word)
    code.mark_all(_CONTROLS)
    code.plain[(word >> 31 == 1) & (word & 0x2000 > 0) & (word & 0x1F00000 != 0x1A00000)] &= ~0x1FF0
    code.plain[code.where(0xC1C00000, 0x01000000)] |= 0x3FFFFF  # sethi
    code.frame[code.where(0xC1F80000, 0x81E00000)] = Frame.PROLOGUE  # save
    _mark_padding(code)
    operands = Operands(_FORMS, word)

    calls = np.flatnonzero(code.flow[:-1] == Flow.CALL)
    # A call is a jump if its delay slot gives up the register window or puts the return address back.
    slot = word[calls + 1]
    code.flow[calls[(slot & 0xC1F80000 == 0x81E80000) | (slot & 0xFFFFFFE0 == 0x9E100000)]] = Flow.JUMP
    # Position-independent code calls a thunk that adds the call's address to a register.
    is_thunk = image.gather(code.target[calls], "u4") == _RETL
    is_thunk &= image.gather(code.target[calls] + 4, "u4") & 0xC1FFFFE0 == 0x8003C000
    thunk_calls = calls[is_thunk & (operands.rule[calls + 1] != Rule.OTHER)]
    code.mark(thunk_calls, Flow.PLAIN, np.array(-1))
    operands.operation[thunk_calls] = Operation.PART
    operands.rule[thunk_calls + 1], operands.pc[thunk_calls + 1] = Rule.ADD, 1
    operands.number[thunk_calls + 1] -= 4
    return code.folded(image, _PROCESSOR, operands=operands)


def _mark_padding(code: Words) -> None:
    """The assembler begins long padding with an annulled branch over the no-ops."""
    jumps = code.where(0xFFF7FFF0, 0x30600000, 0x30800000)
    others = np.r_[np.flatnonzero(code.flow != Flow.NOP), len(code.flow)]
    skipped = others[others.searchsorted(jumps, "right")] - jumps
    code.mark(jumps[(skipped > 1) & (skipped == code.word[jumps] & 15)], Flow.NOP, np.array(-1))


def _has_delay_slot(words: NDArray) -> NDArray[np.bool_]:
    """An annulled branch that is always taken skips it, and a trap has none."""
    return (words & 0xFE000000 != 0x30000000) & (words & 0xFFF80000 != 0x91D00000)


def _name(words: NDArray) -> NDArray[np.uint32]:
    mode = capstone.CS_MODE_BIG_ENDIAN | capstone.CS_MODE_V9
    return name_mnemonics(capstone.CS_ARCH_SPARC, mode, words.astype(">u4").tobytes(), _MNEMONICS)


def _immediate(words: NDArray) -> NDArray[np.int64]:
    return signed(words, 13) * bits(words, 13, 1)


def _second(words: NDArray) -> NDArray[np.int64]:
    return np.where(words & 0x2000, NONE, words & 31)


def _register_distance(words: NDArray) -> NDArray[np.int64]:
    return 4 * signed(bits(words, 20, 2) << 14 | bits(words, 0, 14), 16)


def _arithmetic(number: int) -> int:
    return 0x80000000 | number << 19


_D, _S, _COUNT = at(25, 5), at(14, 5), at(0, 6)
_OPCODE, _WITH_IMMEDIATE, _I = 0xC1F80000, 0xC1F82000, 0x2000
_CONTROLS = (
    Control(0xC0000000, 0x40000000, Flow.CALL, signed_at(0, 30, 4), 0x3FFFFFFF),
    Control(0xC0C00000, 0x00800000, Flow.BRANCH, signed_at(0, 22, 4), 0x3FFFFF),
    Control(0xC0C00000, 0x00400000, Flow.BRANCH, signed_at(0, 19, 4), 0x7FFFF),
    Control(0xD1C00000, 0x00C00000, Flow.BRANCH, _register_distance, 0x303FFF),
    Control(0xDFC00000, 0x10800000, Flow.JUMP, signed_at(0, 22, 4)),
    Control(0xDFC00000, 0x10400000, Flow.JUMP, signed_at(0, 19, 4)),
    Control(0xFFF80000, 0x81C00000, Flow.JUMP_INDIRECT),
    Control(0xFFF80000, 0x9FC00000, Flow.CALL_INDIRECT),
    Control(0xFFFBFFFB, _RETL, Flow.RETURN),  # also ret, and both past the word that follows a call for a structure
    Control(_OPCODE, _arithmetic(0x39), Flow.RETURN),
    Control(0xFFFFFFFF, 0x91D02005, Flow.RETURN),  # the trap of __builtin_trap
    Control(0xFFFFFFFF, 0x01000000, Flow.NOP),
    Control(0xC1C00000, 0, Flow.ZEROS),  # illtrap, and the entries of jump tables
    Control(0xFFFF0000, 0xFFFF0000, Flow.ZEROS),
)
_LOADS = {0: 4, 1: 1, 2: 2, 3: 8, 8: 4, 9: 1, 10: 2, 11: 8}
_STORES = {4: 4, 5: 1, 6: 2, 7: 8, 14: 8}
_FORMS = (
    Form(0xC1C00000, 0x01000000, Rule.SET, _D, number=at(0, 22, 1 << 10), upper=True),  # sethi
    Form(0xC0000000, 0x80000000, Rule.OTHER, _D, _S, _immediate, _second),
    Form(0xC1E00000, _arithmetic(0x34)),  # floating point
    Form(0xC1782000, _arithmetic(0x05) | _I, Rule.OTHER, _D, _S, lambda w: ~signed(w, 13)),  # andn
    Form(_WITH_IMMEDIATE, _arithmetic(0), Rule.SUM, _D, _S, second=_second),
    Form(_WITH_IMMEDIATE, _arithmetic(0) | _I, Rule.ADD, _D, _S, _immediate),
    Form(_WITH_IMMEDIATE, _arithmetic(2) | _I, Rule.OR, _D, _S, _immediate),
    Form(0xC1FFE000, _arithmetic(2), Rule.ADD, _D, _second),  # mov
    Form(_WITH_IMMEDIATE, _arithmetic(3) | _I, Rule.XOR, _D, _S, _immediate),
    Form(_WITH_IMMEDIATE, _arithmetic(4), Rule.DIFFERENCE, _D, _S, second=_second),
    Form(_WITH_IMMEDIATE, _arithmetic(4) | _I, Rule.ADD, _D, _S, lambda w: -signed(w, 13), operation=Operation.ADD),
    Form(0xC1F02000, _arithmetic(0x26) | _I, Rule.OTHER, _D, _S, _COUNT),
    Form(0xC1F03FFF, _arithmetic(0x26) | _I, Rule.ADD, _D, _S, operation=Operation.EXTEND),  # a shift by 0
    Form(_WITH_IMMEDIATE, _arithmetic(0x25) | _I, Rule.SHIFT, _D, _S, _COUNT),
    Form(0xC1FFC000, _arithmetic(0x28) | 5 << 14, Rule.SET, _D, pc=1, upper=True),  # rd %pc
    Form(_OPCODE, _arithmetic(0x2C), Rule.OTHER, _D, number=lambda w: signed(w, 11) * bits(w, 13, 1)),  # movcc
    Form(_OPCODE, _arithmetic(0x2F), Rule.OTHER, _D, number=lambda w: signed(w, 10) * bits(w, 13, 1)),  # movr
    Form(_OPCODE, _arithmetic(0x38), Rule.TRANSFER, NONE, _S, _immediate, _second),
    Form(_OPCODE, _arithmetic(0x39)),
    Form(_OPCODE, _arithmetic(0x3A)),
    Form(_OPCODE, _arithmetic(0x3C), Rule.ADD, _FP, _SP),  # save
    Form(_WITH_IMMEDIATE, _arithmetic(0x3D), Rule.SUM, _D, _S, second=_second),  # restore adds, too
    Form(_WITH_IMMEDIATE, _arithmetic(0x3D) | _I, Rule.ADD, _D, _S, _immediate),
    Form(0xFFFFFFFF, 0x81E80000),
    Form(0xC0000000, 0xC0000000, Rule.LOAD, NONE, _S, _immediate, _second),
    *(Form(_OPCODE, 0xC0000000 | n << 19, Rule.LOAD, _D, _S, _immediate, _second, size) for n, size in _LOADS.items()),
    *(
        Form(_WITH_IMMEDIATE, 0xC0002000 | n << 19, Rule.STORE, NONE, _S, _immediate, _D, size)
        for n, size in _STORES.items()
    ),
)
_MNEMONICS = Mnemonics(
    SYSTEM="t[a-z]{1,3}|membar|stbar|cas.*|swap|ldstub",
    STACK="save|restore",
    LOAD="ld.*",
    STORE="st.*|clr[bhx]",
    FLOAT="f.*",
    MOVE="mov|clr|sethi|rd|wr",
    ADD="add.*|inc",
    SUBTRACT="sub.*|dec",
    MULTIPLY="[su]?mul.*",
    DIVIDE="[su]div.*",
    AND="and.*|btst",
    OR="or.*",
    XOR="xn?or.*",
    NEGATE="neg|not",
    SHIFT_LEFT="sllx?",
    SHIFT_RIGHT="sr[la]x?",
    BITS="popc",
    COMPARE="cmp",
    SELECT="mov.+",
)
_REGISTERS = Registers(_SP, (*range(1, 6), *range(8, 14), 15), zero=0, incoming=range(24, 30))
_PROCESSOR = Processor(_name, _FORMS, _REGISTERS, has_delay_slot=_has_delay_slot)
