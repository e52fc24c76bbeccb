"""Thumb instructions. A 16-bit one is held as its halfword, a 32-bit one as first << 16 | second."""

from __future__ import annotations

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import covered, pairs
from kinsift.programs.native.code import Code, Flow, Frame, Writes
from kinsift.programs.native.image import Image
from kinsift.programs.native.risc import Words, bits, name_slots, signed

_NOP = 0xBF00
_ROUNDS = 3


def decode_thumb(image: Image, start: int, half: NDArray, is_thumb: NDArray) -> Code:
    # Data read as code finds false data, so what is data is worked out again from the code that was left.
    data = np.zeros(len(half), bool)
    for _ in range(_ROUNDS):
        code = _split(start, half, is_thumb & ~data)
        spans = np.concatenate([_literals(code)[1], _tables(image, code)]) - start
        data, earlier = covered(len(half), spans[:, 0] // 2, (spans[:, 1] + 1) // 2), data
        if (data == earlier).all():
            break
    else:
        code = _split(start, half, is_thumb & ~data)
    code.frame[np.r_[code.where(0xFFFFFF00, 0xB500), code.where(0xFFFF4000, 0xE92D4000)]] = Frame.PROLOGUE  # push lr
    _transfers(code)
    _addresses(image, code)
    return code.code(_describe, np.where(code.word > 0xFFFF, 4, 2))


def _split(start: int, half: NDArray, usable: NDArray) -> Words:
    """In a row of halfwords that each could open a 32-bit instruction, every second one does."""
    place = np.arange(len(half))
    opens = usable & (half >= 0xE800) & np.r_[usable[1:], False][: len(half)]
    opens &= (place - np.maximum.accumulate(np.where(opens, -1, place))) % 2 == 1
    rows = np.flatnonzero(usable & ~np.r_[False, opens[:-1]][: len(half)])
    return Words(start + 2 * rows, np.where(opens[rows], half[rows] << 16 | np.r_[half, 0][rows + 1], half[rows]))


def _literals(code: Words) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows that load from beside the code, and the (start, end) of what each loads."""
    short, wide = code.where(0xFFFFF800, 0x4800), code.where(0xFF7F0000, 0xF85F0000)
    floats, doubles = code.where(0xFF3F0E00, 0xED1F0A00), code.where(0xFF7F0000, 0xE95F0000)
    rows = np.r_[short, wide, floats, doubles]
    word = code.word[rows]
    is_wide = word >> 24 == 0xF8
    distance = np.where(is_wide, word & 4095, 4 * (word & 255)) * np.where(
        (word > 0xFFFF) & (word & 1 << 23 == 0), -1, 1
    )
    first = (code.address[rows] + 4 & ~3) + distance
    size = np.where((word >> 24 == 0xE9) | (word >> 24 == 0xED) & (word & 256 > 0), 8, 4)
    # gcc loads 64-bit literals with adr and ldrd.
    takes = code.where(0xFFFFF800, 0xA000)
    takes = takes[code.word[np.minimum(takes + 1, len(code.word) - 1)] >> 20 == 0xE9D]
    taken = (code.address[takes] + 4 & ~3) + 4 * (code.word[takes] & 255)
    return rows, np.column_stack([np.r_[first, taken], np.r_[first + size, taken + 8]])


def _tables(image: Image, code: Words) -> NDArray[np.int64]:
    """The tables of tbb and tbh follow them, and end no later than the nearest case begins."""
    spans = []
    for row in code.where(0xFFFFFFE0, 0xE8DFF000).tolist():
        start, width = int(code.address[row]) + 4, 2 if code.word[row] & 16 else 1
        entries = image.numbers(start, 256 * width, f"u{width}")
        ends = width * np.arange(1, len(entries) + 1)
        spans.append((start, start + width * int((ends <= 2 * np.minimum.accumulate(entries)).sum())))
    return pairs(spans)


def _transfers(code: Words) -> None:
    word, after = code.word, code.address + 4
    rows = code.where(0xFFFFF000, 0xD000)
    rows = rows[word[rows] < 0xDE00]
    code.mark(rows, Flow.BRANCH, after[rows] + 2 * signed(word[rows], 8), 0xFF)
    rows = code.where(0xFFFFF800, 0xE000)
    code.mark(rows, Flow.JUMP, after[rows] + 2 * signed(word[rows], 11), 0x7FF)
    rows = code.where(0xFFFFF500, 0xB100)  # cbz, cbnz
    code.mark(rows, Flow.BRANCH, after[rows] + 2 * (bits(word[rows], 9, 1) << 5 | bits(word[rows], 3, 5)), 0x2F8)

    rows = code.where(0xF8008000, 0xF0008000)
    wide = word[rows]
    sign, j1, j2, low, kind = bits(wide, 26, 1), bits(wide, 13, 1), bits(wide, 11, 1), bits(wide, 0, 11), wide & 0x5000
    far = 2 * signed(sign << 23 | (1 ^ j1 ^ sign) << 22 | (1 ^ j2 ^ sign) << 21 | bits(wide, 16, 10) << 11 | low, 24)
    near = 2 * signed(sign << 19 | j2 << 18 | j1 << 17 | bits(wide, 16, 6) << 11 | low, 20)
    for chosen, flow, target, operand in (
        (kind == 0x5000, Flow.CALL, after[rows] + far, 0x7FF2FFF),
        (kind == 0x4000, Flow.CALL, (after[rows] & ~3) + far, 0x7FF2FFF),
        (kind == 0x1000, Flow.JUMP, after[rows] + far, 0x7FF2FFF),
        ((kind == 0) & (bits(wide, 23, 3) != 7), Flow.BRANCH, after[rows] + near, 0x43F2FFF),
    ):
        code.mark(rows[chosen], flow, target[chosen], operand)

    code.mark(code.where(0xFFFFFF87, 0x4700), Flow.JUMP_INDIRECT)
    code.mark(code.where(0xFFFFFF87, 0x4780), Flow.CALL_INDIRECT)
    code.mark(code.where(0xFFFFFFFF, 0x4770, 0x46F7, 0xF85DFB04), Flow.RETURN)
    code.mark(np.r_[code.where(0xFFFFFF00, 0xBD00, 0xDE00), code.where(0xFFFF8000, 0xE8BD8000)], Flow.RETURN)
    code.mark(np.r_[code.where(0xFFF0FFE0, 0xE8D0F000), code.where(0xFFFFFFC7, 0x4687, 0x4487)], Flow.SWITCH)
    code.mark(code.where(0xFFFFFFFF, _NOP, 0x46C0, 0xF3AF8000), Flow.NOP)
    code.mark(code.where(0xFFFFFFFF, 0, 0xD4D4), Flow.ZEROS)
    # bx pc and the halfword after it lead into the ARM code of a PLT entry.
    leads = code.where(0xFFFFFFFF, 0x4778)
    code.mark(np.minimum(np.r_[leads, leads + 1], len(word) - 1), Flow.SETUP, np.array(-1))

    blocks = code.where(0xFFFFFF00, 0xBF00)
    blocks = blocks[word[blocks] & 15 > 0]
    lowest = word[blocks] & -word[blocks] & 15
    conditional = covered(len(word), blocks + 1, blocks + 5 - np.log2(lowest).astype(int))
    code.flow[conditional & (code.flow == Flow.JUMP)] = Flow.BRANCH
    code.flow[conditional & (code.flow > Flow.JUMP)] = Flow.PLAIN
    code.plain[blocks] = _NOP | 8


def _addresses(image: Image, code: Words) -> None:
    word = code.word
    rows, spans = _literals(code)
    is_word = (word[rows] <= 0xFFFF) | (word[rows] >> 24 == 0xF8)
    loads = rows[is_word]
    value = np.zeros(len(word), np.int64)
    value[loads] = image.gather(spans[: len(rows)][is_word, 0], "i4")
    code.plain[rows] &= ~255
    if not image.movable:
        code.target[loads] = image.offsets(value[loads]) & ~1
    code.constant[loads] = np.where(code.target[loads] < 0, value[loads], 0)
    values = code.where(0xFFFFF000, 0x2000)  # mov, cmp
    code.constant[values] = word[values] & 255
    code.plain[values] &= ~255

    writes = Writes(loads, np.where(word[loads] > 0xFFFF, bits(word[loads], 12, 4), bits(word[loads], 8, 3)))
    adds = code.where(0xFFFFFF78, 0x4478)  # add r, pc
    setter = writes.before(adds, word[adds] & 7 | bits(word[adds], 7, 1) << 3)
    code.target[adds] = np.where(setter < adds, code.address[adds] + 4 + value[setter] & ~1, -1)
    code.constant[setter] = 0


def _describe(words: NDArray) -> NDArray[np.uint32]:
    # No-ops after each instruction keep a bad one, or an IT block, from reaching the next.
    slots = np.full((len(words), 3), _NOP, "<u2")
    wide = words > 0xFFFF
    slots[:, 0] = np.where(wide, words >> 16, np.where(words >= 0xE800, _NOP, words))
    slots[wide, 1] = words[wide] & 0xFFFF
    return name_slots(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB, slots.tobytes(), 6)
