"""32-bit ARM: which words are ARM code, which Thumb code, and which the literals among them."""

from __future__ import annotations

from collections.abc import Sequence

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import covered
from kinsift.programs.native.code import Code, Flow, Frame, Writes
from kinsift.programs.native.image import Image
from kinsift.programs.native.risc import Words, bits, blocks, name_slots, signed
from kinsift.programs.native.thumb import decode_thumb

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
        half = image.numbers(start, max(end - start, 0) // 2, "u2")
        word = image.numbers(start, len(half) // 2, "u4")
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
    evidence[(word & 0xFFFF == 0xE92D) | (word & 0xFFFF == 0x4778)] = -2 * _SWITCH_COST  # push.w, bx pc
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
    return code.code(_describe), literals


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
    rotation = 2 * bits(word, 8, 4)
    immediate = ((word & 255) >> rotation | (word & 255) << 32 - rotation) & 0xFFFFFFFF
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


def _describe(words: NDArray) -> NDArray[np.uint32]:
    return name_slots(capstone.CS_ARCH_ARM, capstone.CS_MODE_ARM, words.astype("<u4").tobytes())
