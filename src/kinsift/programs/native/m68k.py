"""Motorola 68000 family instructions (M68000 Family Programmer's Reference Manual)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import integers
from kinsift.programs.description import Operation
from kinsift.programs.native.code import Code, Flow, Frame
from kinsift.programs.native.forms import NONE, Form, Operands, Registers, Rule, at, bits, signed, signed_at
from kinsift.programs.native.image import Image
from kinsift.programs.native.operations import Mnemonics
from kinsift.programs.native.risc import INVALID, Control, Processor, Words, blocks, table_size
from kinsift.programs.tokens import name_hash

_A0, _SP, _ARGUMENT = 8, 15, 16  # d0 to d7 come first; the last stands for what is pushed
_DISPLACED, _INDEXED, _SPECIAL = 5, 6, 7  # addressing modes
_SHORT, _LONG, _FROM_PC, _PC_INDEXED, _IMMEDIATE = range(8, 13)  # the special ones, numbered on
_LONGEST = 22
_NOPS = b"\x4e\x71" * 10  # as an extension word, this is an index in the brief format
_JUMP_BY_TABLE = 0x4EFB
_BOUND_WITHIN = 10
_FLOAT_HALFWORDS = (2, 2, 6, 6, 1, 4, 1, 0)  # of an immediate, by its format


def sweep(image: Image, pieces: Sequence[Sequence[int]]) -> Code:
    starts = integers(start for start, _ in pieces)
    return Code.join(_decode(image, start + start % 2, end, starts) for start, end in blocks(image, pieces))


def _decode(image: Image, start: int, end: int, known_starts: NDArray) -> Code:
    half = np.r_[image.numbers(start, max(end - start, 0) // 2, "u2"), np.zeros(_LONGEST, np.int64)]
    fences = (known_starts[(known_starts > start) & (known_starts < end)] - start) // 2
    rows, lengths = _split(half, fences)
    code = Words(start + 2 * rows, half[rows])
    code.mark_all(_CONTROLS)
    code.frame[np.r_[code.where(0xFFF8, 0x4E50), code.where(0xFFFF, 0x48E7)]] = (
        Frame.PROLOGUE
    )  # link, movem to the stack
    code.frame[code.where(0xFFF8, 0x4E58)] = Frame.USES  # unlk
    code.frame[code.where(0xFFFF, 0x60FF, 0x4EF9)] = Frame.LEAVES  # bra.l, jmp
    words = _Extensions(half, rows)
    _long_branches(code, words)
    operands, immediate = _operands(code, words)
    decoded = code.folded(image, _PROCESSOR, lengths, operands)

    # The registers are busy with the memory operand, so an immediate beside one is added here.
    beside = np.flatnonzero((immediate != 0) & (decoded.flow < Flow.NOP))
    pointed = np.full(len(beside), -1) if image.movable else image.offsets(immediate[beside])
    decoded.target[beside[pointed > 0]], decoded.flow[beside[pointed > 0]] = pointed[pointed > 0], Flow.PLAIN
    decoded.value[beside] = decoded.constant[beside] = np.where(pointed > 0, 0, immediate[beside])
    switches = code.where(0xFFFF, _JUMP_BY_TABLE)
    switches = switches[lengths[switches] == 4]
    decoded.flow[switches], decoded.width[switches], decoded.value[switches] = Flow.SWITCH, 2, -1
    decoded.target[switches] = decoded.offset[switches] = decoded.address[switches] + 4
    return decoded


@cache
def _decoder() -> capstone.Cs:
    return capstone.Cs(capstone.CS_ARCH_M68K, capstone.CS_MODE_BIG_ENDIAN | capstone.CS_MODE_M68K_040)


def _disassemble(content: bytes) -> tuple[int, str]:
    """The first instruction's length in halfwords, and its mnemonic."""
    for _, size, mnemonic, _ in _decoder().disasm_lite(content, 0, 1):
        if mnemonic != "dc.w":
            return size // 2, mnemonic
    return 1, INVALID


@cache
def _by_first_word(word: int) -> tuple[int, str]:
    if word & 0xFFC0 == 0xF200:
        return 0, "float"  # the second word tells which
    # Zero is valid as the second word of any instruction that has a fixed one.
    return _disassemble(word.to_bytes(2) + bytes(2) + _NOPS)


@cache
def _fixed_length(word: int) -> int:
    """In halfwords, or 0 where the words that follow have a say: they may hold an index in the full format."""
    length, _ = _by_first_word(word)
    is_indexed = word & 0x38 == 0x30 or word & 0x3F == 0x3B or (1 <= word >> 12 <= 3 and word & 0x1C0 == 0x180)
    return 0 if is_indexed and length > 1 and word >> 12 != 6 else 1 if word == 0 else length


def _varying_length(words: list[int], row: int, content: bytes) -> int:
    """The disassembler does not know every operand of the floating-point unit, so those lengths are worked out here."""
    word, second = words[row : row + 2]
    if word & 0xFFC0 != 0xF200:
        return _disassemble(content[2 * row : 2 * row + _LONGEST])[0]
    mode = word >> 3 & 7 if word & 0x38 != 0x38 else _SHORT + (word & 7)
    if second >> 13 == 0 or mode < _DISPLACED:
        return 2
    if mode == _IMMEDIATE:
        return 2 + (_FLOAT_HALFWORDS[second >> 10 & 7] if second >> 13 == 2 else 2)
    extension = words[row + 2]
    if mode in (_INDEXED, _PC_INDEXED) and extension & 0x100:
        return 3 + max((extension >> 4 & 3) - 1, 0) + max((extension & 3) - 1, 0)
    return 3 + (mode == _LONG)


def _split(half: NDArray, fences: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where each instruction begins, and its bytes. Decoding starts afresh at each fence, and skips jump tables."""
    words, content = half.tolist(), half.astype(">u2").tobytes()
    rows: list[int] = []
    lengths = []
    edges = [0, *fences.tolist(), len(half) - _LONGEST]
    for row, end in pairwise(edges):
        while row < end:
            word = words[row]
            length = _fixed_length(word) or _varying_length(words, row, content)
            if row + length > end:
                break
            rows.append(row)
            lengths.append(length)
            row += length
            if word == _JUMP_BY_TABLE and length == 2:
                cases = 2 * row + signed(half[row : min(row + 1024, end)], 16)
                row += table_size(2 * row, 2, cases, _bound(words, rows[-_BOUND_WITHIN:])) // 2
    return integers(rows), 2 * integers(lengths)


def _bound(words: list[int], rows: list[int]) -> int | None:
    """The number of cases, from the last cmpi, or the last moveq into the register that a cmp then reads."""
    register = None
    for row in reversed(rows):
        word = words[row]
        if register is None and word & 0xFF00 == 0x0C00:
            return words[row + 1 + (word >> 7 & 1)] + 1
        if register is None and word & 0xF100 == 0xB000:
            register = word >> 9 & 7
        elif register is not None and word >> 8 == 0x70 | register << 1:
            return (word & 127) + 1
    return None


class _Extensions:
    """The halfwords after each instruction's first."""

    def __init__(self, half: NDArray, rows: NDArray) -> None:
        self.half, self.rows = half, rows

    def short(self, places: NDArray | int) -> NDArray[np.int64]:
        return signed(self.half[self.rows + places], 16)

    def long(self, places: NDArray | int) -> NDArray[np.int64]:
        return self.short(places) << 16 | self.half[self.rows + places + 1]


class _Address:
    """An effective address, whose extension words begin `place` halfwords into the instruction."""

    def __init__(self, words: _Extensions, mode: NDArray, register: NDArray, place: NDArray, size: NDArray) -> None:
        self.mode = mode = np.where(mode == _SPECIAL, _SHORT + register, mode)
        short, long = words.short(place), words.long(place)
        self.is_indexed = (mode == _INDEXED) | (mode == _PC_INDEXED)
        is_full = self.is_indexed & (short & 0x100 > 0)
        base_words, outer_words = (is_full * np.maximum(bits(short, low, 2) - 1, 0) for low in (4, 0))
        is_long = (mode == _LONG) | (mode == _IMMEDIATE) & (size == 4)
        self.words = (mode >= _DISPLACED).astype(np.int64) + is_long + base_words + outer_words
        full = np.choose(base_words, [0, words.short(place + 1), words.long(place + 1)])
        self.number = np.select(
            [mode < _DISPLACED, is_full, self.is_indexed, is_long], [0, full, signed(short, 8), long], short
        )
        self.is_indirect = is_full & (short & 7 > 0)
        self.is_relative = ((mode == _FROM_PC) | (mode == _PC_INDEXED)) & ~(is_full & (short & 0x80 > 0))
        self.number += 2 * place * self.is_relative
        has_register = (mode <= _INDEXED) & ~(is_full & (short & 0x80 > 0))
        self.register = np.where(has_register, register + _A0 * (mode > 0), NONE)
        self.index = np.where(self.is_indexed & ~(is_full & (short & 0x40 > 0)), bits(short, 12, 4), NONE)
        self.is_memory = (mode > 1) & (mode < _IMMEDIATE)


def _long_branches(code: Words, words: _Extensions) -> None:
    """A distance of 0 or -1 says that the real one follows, in one or two halfwords."""
    short = np.r_[code.where(0xF0FF, 0x6000), code.where(0xF0F8, 0x50C8), code.where(0xFFC0, 0xF280)]
    long = np.r_[code.where(0xF0FF, 0x60FF), code.where(0xFFC0, 0xF2C0)]
    code.target[short] = code.address[short] + 2 + words.short(1)[short]
    code.target[long] = code.address[long] + 2 + words.long(1)[long]


def _operands(code: Words, words: _Extensions) -> tuple[Operands, NDArray[np.int64]]:
    """The operands that the forms give, joined with the effective addresses; and immediates that found no place."""
    word = code.word
    operands = Operands(_FORMS, word)
    size, is_move = operands.width.astype(np.int64), (word >> 12 >= 1) & (word >> 12 <= 3)
    has_address = size > 0
    takes_immediate = (word & 0xF100 == 0) & has_address
    has_second_word = (
        (word & 0xFB80 == 0x4880) | (word & 0xFF80 == 0x4C00) | (word & 0xF8C0 == 0xE8C0) | (word >> 8 == 0xF2)
    )
    place = 1 + takes_immediate * (1 + (size == 4)) + has_second_word
    main = _Address(words, bits(word, 3, 3) * has_address, word & 7, place, size)
    stored = _Address(words, bits(word, 6, 3) * is_move, bits(word, 9, 3), place + main.words, size)
    immediate = np.where(
        takes_immediate, np.where(size == 4, words.long(1), words.short(1)), operands.number * has_address
    )
    immediate = np.where(main.mode == _IMMEDIATE, main.number, immediate) * (word >> 8 != 0xF2)
    immediate[(word & 0xFF00 == 0x0400) | (word >> 12 == 9)] *= -1  # sub

    is_push = is_move & (word & 0xFC0 == 0xF00) | (word & 0xFFC0 == 0x4840) & main.is_memory  # or pea
    operands.destination[is_move] = np.where(stored.is_memory, NONE, stored.register)[is_move]
    operands.destination[is_push] = _ARGUMENT
    operands.destination[main.is_memory & (operands.destination == _MODIFIED)] = NONE
    modifies = operands.destination == _MODIFIED
    operands.destination[modifies] = main.register[modifies]
    direct = has_address & ~main.is_memory
    operands.source[direct], operands.number[direct] = main.register[direct], immediate[direct]
    operands.rule[is_move & direct] = np.where(main.mode == _IMMEDIATE, Rule.SET, Rule.ADD)[is_move & direct]
    operands.operation[(immediate != 0) & ((word & 0xFF00 == 0x0400) | (word >> 12 == 9) | (word >> 12 == 5))] = (
        Operation.ADD
    )

    is_store = is_move & stored.is_memory & ~main.is_memory & ~is_push
    operands.second[is_store] = main.register[is_store]
    operands.rule[main.is_memory & (operands.rule == Rule.OTHER)] = Rule.LOAD
    operands.rule[is_store] = Rule.STORE
    operands.operation[is_move & main.is_memory], operands.operation[is_store] = Operation.LOAD, Operation.STORE
    for address, rows in ((main, main.is_memory), (stored, is_store)):
        has_base = address.register >= 0
        operands.source[rows] = np.where(has_base, address.register, _NOTHING)[rows]
        operands.number[rows], operands.pc[rows] = address.number[rows], address.is_relative[rows]
    operands.second[main.is_memory] = main.index[main.is_memory]
    operands.rule[(operands.rule == Rule.ADD) & main.is_memory & (main.index >= 0)] = Rule.SUM

    # The PLT jumps through a pointer whose address counts from the pc.
    through = np.flatnonzero((operands.rule == Rule.TRANSFER) & main.is_indirect)
    operands.rule[through], operands.pc[through] = Rule.OTHER, 0
    code.target[through] = np.where(main.is_relative, code.address + main.number, -1)[through]
    operands.number[through] = 0
    return operands, immediate * (main.is_memory | is_store)


def _name(words: NDArray) -> NDArray[np.uint32]:
    names = [_by_first_word(word)[1] for word in words.tolist()]
    known = {
        name: (name_hash(name), name_hash(name), _MNEMONICS.operation(name.partition(".")[0])) for name in set(names)
    }
    return np.array([known[name] for name in names], np.uint32).reshape(-1, 3).T


def _size(words: NDArray) -> NDArray[np.int64]:
    return np.array([1, 2, 4, 2])[bits(words, 6, 2)]


def _address_size(words: NDArray) -> NDArray[np.int64]:
    return 2 << bits(words, 8, 1)


def _quick(words: NDArray) -> NDArray[np.int64]:
    return (bits(words, 9, 3) - 1) % 8 + 1


def _address_register(words: NDArray) -> NDArray[np.int64]:
    return _A0 + bits(words, 9, 3)


def _byte_distance(words: NDArray) -> NDArray[np.int64]:
    return 2 + signed(words, 8)


_MODIFIED, _NOTHING = 17, 18  # as registers: the effective address, and the zero that an absolute one counts from
_DATA = at(9, 3)
_CONTROLS = (
    Control(0xF000, 0x6000, Flow.BRANCH, _byte_distance),
    Control(0xFF00, 0x6000, Flow.JUMP, _byte_distance),
    Control(0xFF00, 0x6100, Flow.CALL, _byte_distance),
    Control(0xF0F8, 0x50C8, Flow.BRANCH),  # dbcc
    Control(0xFF80, 0xF280, Flow.BRANCH),  # fbcc
    Control(0xFFC0, 0x4E80, Flow.CALL_INDIRECT),
    Control(0xFFC0, 0x4EC0, Flow.JUMP_INDIRECT),
    Control(0xFFFE, 0x4E74, Flow.RETURN),
    Control(0xFFFF, 0x4AFC, Flow.RETURN),  # illegal
    Control(0xFFFF, 0x4E47, Flow.RETURN),  # the trap of __builtin_trap
    Control(0xFFFF, 0x4E71, Flow.NOP),
    Control(0xFFFF, 0x2048, Flow.NOP),  # movea.l a0, a0
    Control(0xFFFF, 0, Flow.ZEROS),
)
# A width says that the lowest six bits are an effective address.
_FORMS = (
    Form(0xF000, 0x0000, Rule.OTHER, _MODIFIED, width=_size),
    Form(0xFF00, 0x0800, Rule.OTHER, _MODIFIED, width=1),  # of a bit
    Form(0xFF00, 0x0C00, width=_size),  # cmpi
    Form(0xF000, 0x1000, width=1),
    Form(0xF000, 0x2000, width=4),
    Form(0xF000, 0x3000, width=2),
    Form(0xF000, 0x4000, Rule.OTHER, _MODIFIED, width=_size),
    Form(0xFF00, 0x4A00, width=_size),  # tst
    Form(0xFF80, 0x4C00, width=4),  # long multiplications and divisions
    Form(0xF1C0, 0x41C0, Rule.ADD, _address_register, width=4),  # lea
    Form(0xFFC0, 0x4840, Rule.ADD, width=4),  # pea
    *(Form(0xFFF8, pattern, Rule.OTHER, at(0, 3)) for pattern in (0x4840, 0x4880, 0x48C0, 0x49C0)),  # swap, ext
    Form(0xFFC0, 0x4E40),
    Form(0xFFF8, 0x4E50, Rule.ADD, lambda w: _A0 + (w & 7), _SP, -4),  # link
    Form(0xFF80, 0x4E80, Rule.TRANSFER, width=4),
    Form(0xF100, 0x5000, Rule.OTHER, _MODIFIED, number=_quick, width=_size),
    Form(0xF100, 0x5100, Rule.OTHER, _MODIFIED, number=lambda w: -_quick(w), width=_size),
    Form(0xF0C0, 0x50C0, Rule.OTHER, _MODIFIED, width=1),  # scc
    Form(0xF100, 0x7000, Rule.SET, _DATA, number=signed_at(0, 8)),
    *(Form(0xF000, line << 12, Rule.OTHER, _DATA, second=_DATA, width=_size) for line in (8, 9, 12, 13)),
    *(Form(0xF0C0, line << 12 | 0xC0, Rule.OTHER, _address_register, width=_address_size) for line in (9, 13)),
    Form(0xF000, 0xB000, second=_DATA, width=_size),  # cmp, eor
    Form(0xF0C0, 0xB0C0, width=_address_size),
    Form(0xF020, 0xE000, Rule.OTHER, at(0, 3), number=_quick),  # shifts
    Form(0xF020, 0xE020, Rule.OTHER, at(0, 3), second=_DATA),
    Form(0xF0C0, 0xE0C0, width=2),
    Form(0xFFC0, 0xF200, width=4),
)
_MNEMONICS = Mnemonics(
    SYSTEM="trap|cas2?|tas",
    STACK="link|unlk|movem",
    FLOAT="f.*",
    MOVE="move.?|exg",
    CONSTANT="clr",
    ADD="add.?|lea|pea",
    SUBTRACT="sub.?",
    MULTIPLY="mul.*",
    DIVIDE="div.*",
    AND="andi?|btst",
    OR="ori?",
    XOR="eori?",
    NEGATE="negx?|not",
    SHIFT_LEFT="[al]sl",
    SHIFT_RIGHT="[al]sr",
    ROTATE="rox?[lr]",
    EXTEND="extb?",
    BITS="swap|bf.*|bset|bclr|bchg",
    COMPARE="cmp.?|tst",
    SELECT="s[a-z]{1,2}",
)
_PROCESSOR = Processor(_name, _FORMS, Registers(_SP, (0, 1, 8, 9), zero=_NOTHING), calls_need_frame=False)
