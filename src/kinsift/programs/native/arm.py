"""32-bit ARM: which words are ARM code, which Thumb code, and which the literals among them."""

from __future__ import annotations

from collections.abc import Sequence

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import covered
from kinsift.programs.description import Operation
from kinsift.programs.native.code import Code, Flow, Frame, Writes
from kinsift.programs.native.forms import NONE, Form, Rule, at, bits, signed
from kinsift.programs.native.image import Image
from kinsift.programs.native.risc import Processor, Words, blocks, name_slots
from kinsift.programs.native.switches import ENTRIES_ARE_CASES
from kinsift.programs.native.thumb import MNEMONICS, REGISTERS, decode_thumb

_PC, _IP = 15, 12
_SWITCH_COST = 12

# Evidence that a word is ARM code, by its top byte: nearly every ARM instruction has the condition "always".
_BY_TOP_BYTE = np.full(256, -2)
_BY_TOP_BYTE[[top for top in range(0xE0) if top & 15 in (1, 2, 3, 5, 10)]] = 0
_BY_TOP_BYTE[[0x00, 0xFF]] = 0
_BY_TOP_BYTE[0xE0:0xF0] = 1
_BY_TOP_BYTE[[0xE1, 0xE2, 0xE3, 0xE5]] = 5
# Evidence against, by the top byte of either half: Thumb's mov, ldr, push, pop, bx and bl.
_BY_THUMB_BYTE = np.zeros(256, np.int64)
_BY_THUMB_BYTE[[0x44, 0x46, 0x47, 0x68, 0xB5, 0xBD, 0xBF, 0xF7, 0xF8]] = -2


def sweep(image: Image, pieces: Sequence[Sequence[int]]) -> Code:
    parts = []
    for start, end in blocks(image, pieces):
        start += -start % 4
        half = image.instructions(start, max(end - start, 0) // 2, "u2")
        word = image.instructions(start, len(half) // 2, "u4")
        is_arm = _arm_words(image, start, word)
        arm, literals = _decode_arm(image, start, word, is_arm)
        is_thumb = np.r_[np.repeat(~is_arm & ~literals, 2), True][: len(half)]
        both = Code.join([arm, decode_thumb(image, start, half, is_thumb)])
        both.keep(np.argsort(both.address, kind="stable"))
        parts.append(both)
    return Code.join(parts)


def _arm_words(image: Image, start: int, word: NDArray) -> NDArray[np.bool_]:
    """The likeliest split into ARM and Thumb stretches, by Viterbi's method with two states."""
    evidence = _BY_TOP_BYTE[word >> 24] + _BY_THUMB_BYTE[word >> 24] + _BY_THUMB_BYTE[word >> 8 & 255]
    first_half = word >> 16 if (image.code_order or image.byte_order) == "big" else word & 0xFFFF
    evidence[(word & 0xFFFF == 0xE92D) | (first_half == 0x4778)] = -2 * _SWITCH_COST  # push.w, bx pc
    evidence[(word >> 16 == 0xE92D) & (word & 0xF000 == 0x4000) & (evidence >= 0)] = 4
    evidence[word & 0xFFFFF000 == 0xE28FC000] = 3 * _SWITCH_COST  # a PLT entry begins
    rows, thumb = (image.modes[:, 0] - start) // 4, image.modes[:, 1]
    inside = (rows >= 0) & (rows < len(word))
    evidence[rows[inside]] = np.where(thumb[inside], -3 * _SWITCH_COST, 3 * _SWITCH_COST)
    lead, leads, cost = 0, [], _SWITCH_COST
    for weight in evidence.tolist():
        lead = (cost if lead > cost else -cost if lead < -cost else lead) + weight
        leads.append(lead)
    # Going back, the state stays until the other one led by more than a switch costs.
    margin = np.array(leads, np.int64)
    decided = np.r_[np.flatnonzero(np.abs(margin) > cost), len(margin) - 1]
    return margin[decided[np.searchsorted(decided, np.arange(len(margin)))]] > 0


def _decode_arm(image: Image, start: int, word: NDArray, is_arm: NDArray) -> tuple[Code, NDArray[np.bool_]]:
    """The ARM instructions, and which words they read as literals."""
    place = np.arange(len(word))
    sign = np.where(word & 1 << 23, 1, -1)
    words = is_arm & (word & 0x0F7F0000 == 0x051F0000)
    floats = is_arm & (word & 0xFF3F0E00 == 0xED1F0A00)
    first = place + 2 + sign * np.where(floats, word & 255, bits(word, 2, 10))
    literals = covered(len(word), first[words | floats], (first + 1 + (floats & (word & 256 > 0)))[words | floats])
    for row in np.flatnonzero(is_arm & (word & 0x0FFFFFF0 == 0x079FF100)).tolist():  # ldr pc, [pc, r, lsl 2]
        literals[row + 2 : row + 3 + (word[row - 1] & 255)] = True
    rows = np.flatnonzero(is_arm & ~literals)
    code = Words(start + 4 * rows, word[rows])
    code.frame[np.r_[code.where(0xFFFF4000, 0xE92D4000), code.where(0xFFFFFFFF, 0xE52DE004)]] = (
        Frame.PROLOGUE
    )  # push lr
    _transfers(code)
    _addresses(image, code)
    decoded = code.code(image, _PROCESSOR)
    decoded.target[code.where(0x0FFF0000, 0x028F0000)] = -1  # adr takes the address of a literal
    # A switch that indexes from the pc is followed by its default, then by addresses or by a jump for each case.
    rows = code.where(0x0FFFFFF0, 0x079FF100, 0x008FF100)
    decoded.target[rows], decoded.offset[rows], decoded.width[rows] = decoded.address[rows] + 8, -1, 4
    decoded.value[rows] = np.where(code.word[rows] & 1 << 26, 0, ENTRIES_ARE_CASES)
    return decoded, literals


def _transfers(code: Words) -> None:
    word = code.word
    always = word >> 28 == 14
    rows = code.where(0x0E000000, 0x0A000000)
    exchanges = word[rows] >> 28 == 15
    links = word[rows] >> 24 & 1
    flow = np.where((links == 1) | exchanges, Flow.CALL, np.where(always[rows], Flow.JUMP, Flow.BRANCH))
    code.mark(rows, flow, code.address[rows] + 8 + 4 * signed(word[rows], 24) + 2 * links * exchanges, 0xFFFFFF)
    code.mark(code.where(0xFFFFFFF0, 0xE12FFF10, 0xE1A0F000), Flow.JUMP_INDIRECT)  # bx, mov pc
    code.mark(code.where(0xFE50F000, 0xE410F000), Flow.JUMP_INDIRECT)  # ldr pc
    code.mark(code.where(0x0FFFFFF0, 0x012FFF30), Flow.CALL_INDIRECT)
    # Before ARMv5, a call through a register is mov lr, pc and a jump.
    code.flow[1:][(word[:-1] == 0xE1A0E00F) & (code.flow[1:] == Flow.JUMP_INDIRECT)] = Flow.CALL_INDIRECT
    code.mark(code.where(0xFFFFFFFF, 0xE12FFF1E, 0xE1A0F00E, 0xE49DF004), Flow.RETURN)
    code.mark(code.where(0xFE108000, 0xE8108000), Flow.RETURN)  # ldm with pc
    code.mark(code.where(0xFFF000F0, 0xE7F000F0), Flow.RETURN)  # udf
    code.mark(np.r_[code.where(0x0FF0F000, 0x0080F000), code.where(0x0FF0F000, 0x0790F000)], Flow.SWITCH)
    code.mark(code.where(0xFFFFFFFF, 0xE320F000, 0xE1A00000), Flow.NOP)
    code.mark(code.where(0xFFFFFFFF, 0, 0xD4D4D4D4), Flow.ZEROS)


def _addresses(image: Image, code: Words) -> None:
    word, destination = code.word, bits(code.word, 12, 4)
    immediate = _rotated(word)
    loads = code.where(0x0F7F0000, 0x051F0000)
    value = np.zeros(len(word), np.int64)
    value[loads] = image.gather(
        code.address[loads] + 8 + np.where(word[loads] & 1 << 23, 1, -1) * (word[loads] & 4095), "i4"
    )
    code.plain[loads] &= ~4095
    loads = loads[destination[loads] != _PC]
    if not image.movable:
        code.target[loads] = image.offsets(value[loads]) & ~1
    code.constant[loads] = np.where(code.target[loads] < 0, value[loads], 0)
    values = code.where(0x0FE00000, 0x03A00000, 0x03400000, 0x02000000, 0x02200000)  # mov, cmp, and, eor
    code.constant[values] = immediate[values]
    code.plain[values] &= ~4095

    # Position-independent code adds pc to a literal.
    writes = Writes(loads, destination[loads])
    for rows, register in (
        (code.where(0x0FFF0FF0, 0x008F0000), word & 15),
        (code.where(0x0FFF0FFF, 0x008C000F), destination),
        (code.where(0x0FFF0FF0, 0x079F0000), word & 15),
    ):
        setter = writes.before(rows, register[rows])
        code.target[rows] = np.where(setter < rows, code.address[rows] + 8 + value[setter] & ~1, -1)
        code.constant[setter] = 0

    # A PLT entry builds its slot's address in ip, from pc and two or three parts.
    jumps = code.where(0xFFDFF000, 0xE59CF000)
    slot, open_ended = word[jumps] & 4095, np.ones(len(jumps), bool)
    for distance in (1, 2, 3):
        rows = np.maximum(jumps - distance, 0)
        from_pc, from_literal = word[rows] & 0xFFFFF000 == 0xE28FC000, word[rows] == 0xE08CC00F
        slot = slot + np.where(from_literal, code.target[rows] - code.address[rows] - 8, immediate[rows])
        done = open_ended & (from_pc | from_literal)
        code.target[jumps[done]] = (slot + code.address[rows] + 8)[done] & 0xFFFFFFFF
        open_ended &= ~done
    code.flow[(code.flow == Flow.PLAIN) & (destination == _IP)] = Flow.SETUP


def _name(words: NDArray) -> NDArray[np.uint32]:
    return name_slots(capstone.CS_ARCH_ARM, capstone.CS_MODE_ARM, words.astype("<u4").tobytes(), MNEMONICS)


def _rotated(words: NDArray) -> NDArray[np.int64]:
    rotation = 2 * bits(words, 8, 4)
    return ((words & 255) >> rotation | (words & 255) << 32 - rotation) & 0xFFFFFFFF


def _half(words: NDArray) -> NDArray[np.int64]:
    return bits(words, 16, 4) << 12 | words & 4095


def _directed(words: NDArray, offsets: NDArray) -> NDArray[np.int64]:
    """With its sign, and 0 where it only moves the pointer on afterwards."""
    return offsets * np.where(words & 1 << 23, 1, -1) * bits(words, 24, 1)


def _offset(words: NDArray) -> NDArray[np.int64]:
    return _directed(words, words & 4095)


def _split_offset(words: NDArray) -> NDArray[np.int64]:
    return _directed(words, words >> 4 & 0xF0 | words & 15)


def _size(words: NDArray) -> NDArray[np.int64]:
    return np.where(words & 1 << 22, 1, 4)


_D, _N, _M = at(12, 4), at(16, 4), at(0, 4)
_FORMS = (
    Form(0x0E000000, 0x00000000, Rule.OTHER, _D, _N, second=_M),
    Form(0x0FE00010, 0x00800000, Rule.SUM, _D, _N, second=_M),
    Form(0x0FFF0FF0, 0x008F0000, Rule.ADD, _D, _M, 8, pc=1),
    Form(0x0FF00FFF, 0x0080000F, Rule.ADD, _D, _N, 8, pc=1),
    Form(0x0F900000, 0x01100000, Rule.OTHER, NONE, _N, second=_M),  # tst, teq, cmp, cmn
    Form(0x0FE00010, 0x01A00000, Rule.OTHER, _D, _M, at(7, 5)),  # shifts
    Form(0x0FE00FF0, 0x01A00000, Rule.ADD, _D, _M),  # mov
    Form(0x0FF0FFF0, 0x0080F000, Rule.TRANSFER, NONE, _N, second=_M),  # add pc
    Form(0x0FFFFFF0, 0x01A0F000, Rule.TRANSFER, NONE, _M),  # mov pc
    Form(0x0F0000F0, 0x00000090, Rule.OTHER, _N, _M, second=at(8, 4)),  # multiplications
    *(
        form
        for pattern in (0xB0, 0xD0, 0xF0)  # of halves, signed bytes and pairs
        for form in (
            Form(0x0E4000F0, pattern, Rule.LOAD, lambda w: np.where(w & 1 << 20, _D(w), NONE), _N, second=_M),
            Form(0x0E5000F0, 0x500000 | pattern, Rule.LOAD, _D, _N, _split_offset, width=2),
            Form(0x0E5000F0, 0x400000 | pattern, Rule.STORE, NONE, _N, _split_offset, _D, 2),
        )
    ),
    Form(0x0E5000F0, 0x004000D0, Rule.LOAD, _D, _N, _split_offset),  # ldrd
    Form(0x0FFFFFD0, 0x012FFF10, Rule.TRANSFER, NONE, _M),
    Form(0x0E000000, 0x02000000, Rule.OTHER, _D, _N, _rotated),
    Form(0x0FE00000, 0x02800000, Rule.ADD, _D, _N, _rotated),
    Form(0x0FE00000, 0x02400000, Rule.ADD, _D, _N, lambda w: -_rotated(w), operation=Operation.ADD),
    Form(0x0FFF0000, 0x028F0000, Rule.SET, _D, number=lambda w: 8 + _rotated(w), pc=1),  # adr
    Form(0x0FE00000, 0x03800000, Rule.OR, _D, _N, _rotated),
    Form(0x0FE00000, 0x03C00000, Rule.OTHER, _D, _N, lambda w: ~_rotated(w)),  # bic
    Form(0x0F900000, 0x03100000, Rule.OTHER, NONE, _N, _rotated),  # tst, teq, cmp
    Form(0x0FF00000, 0x03700000, Rule.OTHER, NONE, _N, lambda w: -_rotated(w)),  # cmn
    Form(0x0FE00000, 0x03A00000, Rule.SET, _D, number=_rotated),
    Form(0x0FE00000, 0x03E00000, Rule.SET, _D, number=lambda w: ~_rotated(w)),
    Form(0x0FF00000, 0x03000000, Rule.SET, _D, number=_half),  # movw
    Form(0x0FF00000, 0x03400000, Rule.INSERT, _D, _D, lambda w: _half(w) << 16, width=16),  # movt
    Form(0x0FF00000, 0x03200000, Rule.OTHER),  # hints
    Form(0x0E100000, 0x04000000, Rule.STORE, NONE, _N, _offset, _D, _size),
    Form(0x0E100000, 0x04100000, Rule.LOAD, _D, _N, _offset, width=_size),
    Form(0x0F7F0000, 0x051F0000, Rule.LITERAL, _D, number=lambda w: 8 + _offset(w), width=4, pc=1),
    Form(0x0E100010, 0x06000000, Rule.LOAD, NONE, _N, second=_M),
    Form(0x0E100010, 0x06100000, Rule.LOAD, _D, _N, second=_M, width=_size),
    Form(0x0FFF0FF0, 0x079F0000, Rule.LOAD, _D, _M, 8, width=4, pc=1),
    Form(0x0E000010, 0x06000010, Rule.OTHER, _D, _M),  # extensions, bit fields
    Form(0x0F200E00, 0x0D000A00, Rule.LOAD, NONE, _N, lambda w: _directed(w, 4 * (w & 255))),  # vldr, vstr
)
_PROCESSOR = Processor(_name, _FORMS, REGISTERS)
