"""MIPS32 instructions, of either byte order (MIPS32 Architecture for Programmers, volume II)."""

from __future__ import annotations

from collections.abc import Sequence

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift.programs.native.code import Code, Flow, Frame, Writes
from kinsift.programs.native.forms import NONE, Form, Registers, Rule, at, bits, signed, signed_at
from kinsift.programs.native.image import Image
from kinsift.programs.native.operations import Mnemonics
from kinsift.programs.native.risc import Processor, Words, blocks, name_slots

_T9, _GP, _SP, _FP, _RA = 25, 28, 29, 30, 31
_REGIMM, _J, _JAL, _BEQ, _COP1, _ADDIU, _SLTI, _XORI, _LUI, _LW = 1, 2, 3, 4, 17, 9, 10, 14, 15, 35


def sweep(image: Image, pieces: Sequence[Sequence[int]]) -> Code:
    return Code.join(_decode(image, start + -start % 4, end) for start, end in blocks(image, pieces))


def words_with_branches(image: Image, start: int, end: int) -> Words:
    word = image.numbers(start, max(end - start, 0) // 4, "u4")
    code = Words(start + 4 * np.arange(len(word)), word)
    operation, source, second, immediate = word >> 26, bits(word, 21, 5), bits(word, 16, 5), signed(word, 16)
    code.mark(code.where(0xFFFFFFFF, 0), Flow.NOP)
    rows = np.flatnonzero(
        (operation & ~0x13 == _BEQ) | (operation == _COP1) & (source == 8) | (operation == _REGIMM) & (second & 12 == 0)
    )
    links = (operation[rows] == _REGIMM) & (second[rows] >= 16)
    flow = np.where(links, Flow.CALL, np.where(word[rows] >> 16 == 0x1000, Flow.JUMP, Flow.BRANCH))
    code.mark(rows, flow, code.address[rows] + 4 + 4 * immediate[rows], 0xFFFF)
    code.mark(rows[links & (immediate[rows] == 1)], Flow.PLAIN, np.array(-1))  # only reads its own address
    for number, kind in ((_J, Flow.JUMP), (_JAL, Flow.CALL)):
        rows = np.flatnonzero(operation == number)
        absolute = code.address[rows] + image.base % 2**63 & -(1 << 28) | bits(word[rows], 0, 26) << 2
        code.mark(rows, kind, image.offsets(absolute), 0x3FFFFFF)
    code.frame[np.r_[code.where(0xFFFF8000, 0x27BD8000), code.where(0xFFFF0000, 0x3C1C0000)]] = Frame.PROLOGUE
    return code


def _decode(image: Image, start: int, end: int) -> Code:
    code = words_with_branches(image, start, end)
    _addresses(image, code)
    word = code.word
    operation, source, immediate = word >> 26, bits(word, 21, 5), signed(word, 16)
    values = np.flatnonzero((operation >= _ADDIU) & (operation <= _XORI) & (code.target < 0))
    values = values[~np.isin(source[values], (_GP, _SP, _FP))]
    code.constant[values] = np.where(operation[values] > _SLTI + 1, word[values] & 0xFFFF, immediate[values])
    code.plain[(operation >= _ADDIU) & (operation <= _LUI)] |= 0xFFFF
    code.plain[(operation >= 32) & (np.isin(source, (_GP, _SP)) | (code.target >= 0) | (immediate < 0))] |= 0xFFFF
    return code.code(image, PROCESSOR)


def _addresses(image: Image, code: Words) -> None:
    """An address is a half from lui or a word from the GOT, and then often an addiu."""
    word = code.word
    operation, source, destination, immediate = word >> 26, bits(word, 21, 5), bits(word, 16, 5), signed(word, 16)
    uppers, adds, loads = (np.flatnonzero(operation == number) for number in (_LUI, _ADDIU, _LW))
    copies = code.where(0xFC0007FB, 0x21)  # addu, or
    writers = np.r_[uppers, adds, loads]
    writes = Writes(np.r_[writers, copies], np.r_[destination[writers], bits(word[copies], 11, 5)])
    value = np.full(len(word), -1)  # absolute
    if not image.movable:
        value[uppers] = np.where(destination[uppers] == _GP, -1, (word[uppers] & 0xFFFF) << 16)
    if image.global_pointer is not None:
        # The GOT starts 0x7FF0 below $gp, whose value a compiler may keep in any register.
        got = loads[
            (source[loads] == _GP) | (immediate[loads] < -0x4000) & (value[writes.before(loads, source[loads])] < 0)
        ]
        code.mark(got, Flow.ACCESS, image.global_pointer + immediate[got])
        value[got] = image.gather(code.target[got], "u4")
    for rows, flow in ((adds, Flow.PLAIN), (loads[code.target[loads] < 0], Flow.ACCESS)):
        origin = value[writes.before(rows, source[rows])]
        code.mark(rows[origin >= 0], flow, image.offsets(origin + immediate[rows])[origin >= 0])

    for function, direct in ((9, Flow.CALL), (8, Flow.JUMP)):
        rows = code.where(0xFC1F003F, function)
        setter = writes.before(rows, source[rows])
        setter = np.where(operation[setter] == 0, writes.before(setter, source[setter]), setter)
        computed = (operation[setter] == _ADDIU) & (code.target[setter] >= 0)
        code.mark(rows, np.where(computed, direct, direct + 1), code.target[setter])
    jumps = code.where(0xFC1F003F, 8)
    switches = jumps[source[jumps] != _T9]
    value[adds] = np.where(code.target[adds] >= 0, code.target[adds] + image.base % 2**32, -1)
    code.mark(switches, Flow.SWITCH, _tables(image, word, switches, writers, value))
    code.mark(jumps[source[jumps] == _RA], Flow.RETURN)


def _tables(image: Image, word: NDArray, jumps: NDArray, writers: NDArray, value: NDArray) -> NDArray[np.int64]:
    """Trace each jump back: perhaps $gp is added, to a word loaded from the sum of an index and an address."""
    sums = np.flatnonzero(word & 0xFC0007FF == 0x21)
    writes = Writes(np.r_[writers, sums], np.r_[bits(word[writers], 16, 5), bits(word[sums], 11, 5)])

    def origin(rows: NDArray, field: int) -> NDArray[np.int64]:
        return writes.before(rows, bits(word[rows], field, 5))

    load = origin(jumps, 21)
    load = np.where(word[load] >> 26 == _LW, load, np.maximum(origin(load, 21), origin(load, 16)))
    total = origin(load, 21)
    address = np.maximum(value[origin(total, 21)], value[origin(total, 16)])
    return np.where((word[load] >> 26 == _LW) & (address >= 0), image.offsets(address + signed(word[load], 16)), -1)


def _name(words: NDArray) -> NDArray[np.uint32]:
    return name_slots(capstone.CS_ARCH_MIPS, capstone.CS_MODE_MIPS32, words.astype("<u4").tobytes(), MNEMONICS)


_S, _T, _D, _IMMEDIATE = at(21, 5), at(16, 5), at(11, 5), signed_at(0, 16)
_OPCODE, _FUNCTION = 0xFC000000, 0xFC00003F
_LOADS = {26: 8, 27: 8, 32: 1, 33: 2, 34: 4, 35: 4, 36: 1, 37: 2, 38: 4, 39: 4, 55: 8}
_STORES = {40: 1, 41: 2, 42: 4, 43: 4, 44: 8, 45: 8, 46: 4, 63: 8}
_FORMS = (
    Form(_OPCODE, 0, Rule.OTHER, _D, _S, second=_T),
    Form(0xF4000000, _COP1 << 26),  # the disassembler does not know all of them
    Form(_OPCODE, 28 << 26, Rule.OTHER, _D, _S, second=_T),  # mul, clz
    Form(_OPCODE, 31 << 26, Rule.OTHER, _T, _S),  # ext, ins
    Form(_FUNCTION, 31 << 26 | 32, Rule.OTHER, _D, _T),  # seb, seh, wsbh
    Form(0xFC00003C, 0, Rule.OTHER, _D, _T, at(6, 5)),  # shifts
    Form(0xFC000038, 0x38, Rule.OTHER, _D, _T, lambda w: bits(w, 6, 5) + 8 * (w & 4)),
    Form(0xFC00003B, 0x38, Rule.SHIFT, _D, _T, lambda w: bits(w, 6, 5) + 8 * (w & 4)),  # dsll
    Form(_FUNCTION, 0x21, Rule.SUM, _D, _S, second=_T),
    Form(_FUNCTION, 0x2D, Rule.SUM, _D, _S, second=_T),
    *(Form(0xFC1F003F, function, Rule.ADD, _D, _S) for function in (0x21, 0x25, 0x2D)),  # move
    Form(0xFC00003E, 8, Rule.TRANSFER, NONE, _S),
    Form(0xB8000000, 0x10000000, Rule.OTHER, NONE, _S, second=_T),  # beq, bne
    Form(0xBC000000, 0x24000000, Rule.ADD, _T, _S, _IMMEDIATE),  # addiu, daddiu
    # Compilers test x < n here, and x <= n - 1 on processors with flags.
    Form(0xF8000000, _SLTI << 26, Rule.OTHER, _T, _S, lambda w: signed(w, 16) - 1),
    Form(_OPCODE, 12 << 26, Rule.OTHER, _T, _S, at(0, 16)),
    Form(_OPCODE, 13 << 26, Rule.OR, _T, _S, at(0, 16)),
    Form(_OPCODE, _XORI << 26, Rule.XOR, _T, _S, at(0, 16)),
    Form(_OPCODE, _LUI << 26, Rule.SET, _T, number=signed_at(0, 16, 1 << 16), upper=True),
    *(Form(_OPCODE, number << 26, Rule.LOAD, _T, _S, _IMMEDIATE, width=size) for number, size in _LOADS.items()),
    *(Form(_OPCODE, number << 26, Rule.STORE, NONE, _S, _IMMEDIATE, _T, size) for number, size in _STORES.items()),
    Form(0xCC000000, 0xC4000000, Rule.LOAD, NONE, _S, _IMMEDIATE),  # of floating-point registers
)
MNEMONICS = Mnemonics(
    SYSTEM="syscall|sync|lld?|scd?",
    LOAD="l[bhwd](u|[lr]|c1)?",
    STORE="s[bhwd]([lr]|c1)?",
    FLOAT=r".*\..*|d?m[ft]h?c1",
    MOVE="move|m[ft](hi|lo)",
    ADD="d?addi?u?",
    SUBTRACT="d?subu?",
    MULTIPLY="d?mult?u?|maddu?|msubu?",
    DIVIDE="d?divu?",
    AND="andi?",
    OR="ori?|nor",
    XOR="xori?",
    NEGATE="d?negu?|not",
    SHIFT_LEFT="d?sll(v|32)?",
    SHIFT_RIGHT="d?sr[la](v|32)?|d?ext[mu]?",
    ROTATE="d?rotr(v|32)?",
    EXTEND="se[bh]",
    BITS="d?cl[zo]|wsbh|dsbh|dshd|d?ins[mu]?",
    COMPARE="slti?u?",
    SELECT="mov[nzft]",
)
_REGISTERS = Registers(_SP, (*range(1, 16), 24, _T9), zero=0, global_pointer=_GP, callee=_T9, far_loads_are_global=True)
PROCESSOR = Processor(_name, _FORMS, _REGISTERS, has_delay_slot=lambda words: words >= 0)
