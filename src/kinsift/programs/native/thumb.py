"""Thumb instructions. A 16-bit one is held as its halfword, a 32-bit one as first << 16 | second."""

from __future__ import annotations

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import covered, pairs
from kinsift.programs.description import Operation
from kinsift.programs.native.code import Code, Flow, Frame, Writes
from kinsift.programs.native.forms import NONE, Form, Operand, Registers, Rule, at, bits, signed
from kinsift.programs.native.image import Image
from kinsift.programs.native.operations import Mnemonics
from kinsift.programs.native.risc import Processor, Words, name_slots, split_halves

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
    decoded = code.code(image, _PROCESSOR, np.where(code.word > 0xFFFF, 4, 2))
    decoded.target[code.where(0xFFFFF800, 0xA000)] = -1  # adr takes the address of a literal, never of a function
    # The entries of tbb and tbh follow them, and count halfwords from there.
    rows = code.where(0xFFFFFFE0, 0xE8DFF000)
    decoded.target[rows] = decoded.offset[rows] = decoded.address[rows] + 4
    decoded.width[rows], decoded.value[rows] = 1 + bits(code.word[rows], 4, 1), 2
    return decoded


def _split(start: int, half: NDArray, usable: NDArray) -> Words:
    rows, is_wide = split_halves(half >= 0xE800, usable)
    return Words(start + 2 * rows, np.where(is_wide, half[rows] << 16 | np.r_[half, 0][rows + 1], half[rows]))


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


def _name(words: NDArray) -> NDArray[np.uint32]:
    # No-ops after each instruction keep a bad one, or an IT block, from reaching the next.
    slots = np.full((len(words), 6), _NOP, "<u2")
    wide = words > 0xFFFF
    slots[:, 0] = np.where(wide, words >> 16, np.where(words >= 0xE800, _NOP, words))
    slots[wide, 1] = words[wide] & 0xFFFF
    names = np.empty((3, len(words)), np.uint32)
    hides_block = wide & (words & 0xFF00 == _NOP)  # if it is bad, its second half is read as an IT block
    for chosen, halves in ((~wide, 2), (wide & ~hides_block, 3), (hides_block, 6)):
        content = slots[chosen, :halves].tobytes()
        names[:, chosen] = name_slots(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB, content, MNEMONICS, 2 * halves)
    return names


def _plain(words: NDArray) -> NDArray[np.int64]:
    """The 12 bits of an immediate."""
    return bits(words, 26, 1) << 11 | bits(words, 12, 3) << 8 | words & 255


def _expanded(words: NDArray) -> NDArray[np.int64]:
    """A byte, repeated or rotated (ThumbExpandImm)."""
    twelve = _plain(words)
    repeated = (twelve & 255) * np.array([1, 0x10001, 0x1000100, 0x1010101])[twelve >> 8 & 3]
    return signed(np.where(twelve < 0x400, repeated, (twelve & 127 | 128) << 32 - np.maximum(twelve >> 7, 8)), 32)


def _half(words: NDArray) -> NDArray[np.int64]:
    return bits(words, 16, 4) << 12 | _plain(words)


def _high_register(words: NDArray) -> NDArray[np.int64]:
    return words & 7 | words >> 4 & 8


def _offset(mask: int, times: int) -> Operand:
    """An offset whose sign is in bit 23."""
    return lambda words: (words & mask) * np.where(words & 1 << 23, times, -times)


def _size(words: NDArray) -> NDArray[np.int64]:
    return 1 << bits(words, 21, 2)


def _unless_pc(low: int) -> Operand:
    return lambda words: np.where(bits(words, low, 4) == 15, NONE, bits(words, low, 4))


_SP = 13
_LOW, _MIDDLE, _THIRD, _UPPER = at(0, 3), at(3, 3), at(6, 3), at(8, 3)
_D, _N, _M, _T = _unless_pc(8), _unless_pc(16), at(0, 4), _unless_pc(12)
_FORMS = (
    Form(0xFFFFE000, 0x0000, Rule.OTHER, _LOW, _MIDDLE, at(6, 5)),  # shifts
    Form(0xFFFFFFC0, 0x0000, Rule.ADD, _LOW, _MIDDLE),
    Form(0xFFFFFE00, 0x1800, Rule.SUM, _LOW, _MIDDLE, second=_THIRD),
    Form(0xFFFFFE00, 0x1A00, Rule.OTHER, _LOW, _MIDDLE, second=_THIRD),
    Form(0xFFFFFE00, 0x1C00, Rule.ADD, _LOW, _MIDDLE, _THIRD),
    Form(0xFFFFFE00, 0x1E00, Rule.ADD, _LOW, _MIDDLE, at(6, 3, -1), operation=Operation.ADD),
    Form(0xFFFFF800, 0x2000, Rule.SET, _UPPER, number=at(0, 8)),
    Form(0xFFFFF800, 0x2800, Rule.OTHER, NONE, _UPPER, at(0, 8)),  # cmp
    Form(0xFFFFF800, 0x3000, Rule.ADD, _UPPER, _UPPER, at(0, 8)),
    Form(0xFFFFF800, 0x3800, Rule.ADD, _UPPER, _UPPER, at(0, 8, -1), operation=Operation.ADD),
    Form(0xFFFFFC00, 0x4000, Rule.OTHER, _LOW, _LOW, second=_MIDDLE),
    Form(0xFFFFFF40, 0x4200, Rule.OTHER, NONE, _LOW, second=_MIDDLE),  # tst, cmp
    Form(0xFFFFFF00, 0x4400, Rule.SUM, _high_register, _high_register, second=at(3, 4)),
    Form(0xFFFFFF78, 0x4478, Rule.ADD, _high_register, _high_register, 4, pc=1),
    Form(0xFFFFFF00, 0x4500, Rule.OTHER, NONE, _high_register, second=at(3, 4)),  # cmp
    Form(0xFFFFFF00, 0x4600, Rule.ADD, _high_register, at(3, 4)),  # mov
    Form(0xFFFFFF00, 0x4700, Rule.TRANSFER, NONE, at(3, 4)),
    Form(0xFFFFF800, 0x4800, Rule.LITERAL, _UPPER, number=lambda w: 4 + 4 * (w & 255), width=4, pc=4),
    Form(0xFFFFF800, 0x5000, Rule.LOAD, NONE, _MIDDLE, second=_THIRD),
    Form(0xFFFFF800, 0x5800, Rule.LOAD, _LOW, _MIDDLE, second=_THIRD, width=lambda w: np.where(w & 0x600, 1, 4)),
    *(
        form
        for pattern, size in ((0x6000, 4), (0x7000, 1), (0x8000, 2))
        for form in (
            Form(0xFFFFF800, pattern, Rule.STORE, NONE, _MIDDLE, at(6, 5, size), _LOW, size),
            Form(0xFFFFF800, pattern | 0x800, Rule.LOAD, _LOW, _MIDDLE, at(6, 5, size), width=size),
        )
    ),
    Form(0xFFFFF800, 0x9000, Rule.STORE, NONE, _SP, at(0, 8, 4), _UPPER, 4),
    Form(0xFFFFF800, 0x9800, Rule.LOAD, _UPPER, _SP, at(0, 8, 4), width=4),
    Form(0xFFFFF800, 0xA000, Rule.SET, _UPPER, number=lambda w: 4 + 4 * (w & 255), pc=4),  # adr
    Form(0xFFFFF800, 0xA800, Rule.ADD, _UPPER, _SP, at(0, 8, 4)),
    Form(0xFFFFFF00, 0xB000, Rule.OTHER, _SP),
    Form(0xFFFFF700, 0xB200, Rule.OTHER, _LOW, _MIDDLE),  # extensions, rev
    Form(0xFE400000, 0xE8400000, Rule.LOAD, NONE, _N, _offset(255, 4)),  # strd
    Form(0xFE500000, 0xE8500000, Rule.LOAD, _T, _N, _offset(255, 4)),  # ldrd
    Form(0xFF200E00, 0xED000A00, Rule.LOAD, NONE, _N, _offset(255, 4)),  # vldr, vstr
    Form(0xFE000000, 0xEA000000, Rule.OTHER, _D, _N, second=_M),
    Form(0xFFE00000, 0xEB000000, Rule.SUM, _D, _N, second=_M),
    Form(0xFFEF0000, 0xEA4F0000, Rule.OTHER, _D, _M, lambda w: bits(w, 12, 3) << 2 | bits(w, 6, 2)),  # shifts
    Form(0xFE000000, 0xFA000000, Rule.OTHER, _D, _N, second=_M),
    Form(0xFA008000, 0xF0000000, Rule.OTHER, _D, _N, _expanded),
    Form(0xFBA08000, 0xF0200000, Rule.OTHER, _D, _N, lambda w: ~_expanded(w)),  # bic, orn
    Form(0xFBEF8000, 0xF04F0000, Rule.SET, _D, number=_expanded),
    Form(0xFBEF8000, 0xF06F0000, Rule.SET, _D, number=lambda w: ~_expanded(w)),
    Form(0xFBE08000, 0xF1000000, Rule.ADD, _D, _N, _expanded),
    Form(0xFBE08000, 0xF1A00000, Rule.ADD, _D, _N, lambda w: -_expanded(w), operation=Operation.ADD),
    Form(0xFBF08F00, 0xF1B00F00, Rule.OTHER, NONE, _N, _expanded),  # cmp
    Form(0xFBF08F00, 0xF1100F00, Rule.OTHER, NONE, _N, lambda w: -_expanded(w)),  # cmn
    Form(0xFB008000, 0xF3000000, Rule.OTHER, _D, _N),  # bit fields
    Form(0xFFF08000, 0xF3C00000, Rule.OTHER, _D, _N, lambda w: bits(w, 12, 3) << 2 | bits(w, 6, 2)),  # ubfx
    Form(0xFBF08000, 0xF2000000, Rule.ADD, _D, _N, _plain),
    Form(0xFBF08000, 0xF2A00000, Rule.ADD, _D, _N, lambda w: -_plain(w), operation=Operation.ADD),
    Form(0xFBF08000, 0xF2400000, Rule.SET, _D, number=_half),  # movw
    Form(0xFBF08000, 0xF2C00000, Rule.INSERT, _D, _D, lambda w: _half(w) << 16, width=16),  # movt
    Form(0xFE900000, 0xF8100000, Rule.LOAD, _T, _N, width=_size),
    Form(0xFF900000, 0xF8000000, Rule.STORE, NONE, _N, second=_T, width=_size),
    Form(0xFE900FC0, 0xF8100000, Rule.LOAD, _T, _N, second=_M, width=_size),
    Form(0xFF900FC0, 0xF8000000, Rule.LOAD, NONE, _N, second=_M),
    Form(0xFE900000, 0xF8900000, Rule.LOAD, _T, _N, at(0, 12), width=_size),
    Form(0xFF900000, 0xF8800000, Rule.STORE, NONE, _N, at(0, 12), _T, _size),
    Form(0xFFFF0000, 0xF8DF0000, Rule.LITERAL, _T, number=lambda w: 4 + (w & 4095), width=4, pc=4),
    Form(0xFFFF0000, 0xF85F0000, Rule.LITERAL, _T, number=lambda w: 4 - (w & 4095), width=4, pc=4),
    Form(0xFFFFFFE0, 0xE8DFF000, Rule.OTHER),  # tbb, tbh
)
_CONDITION = "(eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?"
_NAMES = {
    "SYSTEM": "svc|[di][ms]b|(ld|st)rex.?",
    "STACK": "v?push|v?pop",
    "LOAD": "v?ld.*",
    "STORE": "v?st.*",
    "FLOAT": "v.*",
    "MOVE": "mov[wt]?",
    "ADD": "ad[dc]w?|[su]xta[bh]",
    "SUBTRACT": "subw?|sbc|rs[bc]",
    "MULTIPLY": "mul|ml[as]|[su]m(ul|la).*",
    "DIVIDE": "[su]div",
    "AND": "and|bic|tst",
    "OR": "or[rn]",
    "XOR": "eor",
    "NEGATE": "mvn",
    "SHIFT_LEFT": "lsl",
    "SHIFT_RIGHT": "[la]sr|[su]bfx",
    "ROTATE": "ror|rrx",
    "EXTEND": "[su]xt[bh]",
    "BITS": "rev.*|rbit|clz|bf[ic]",
    "COMPARE": "cm[pn]|teq",
    "SELECT": "it[te]*",
}
# ARM code has the same names.
MNEMONICS = Mnemonics(**{operation: f"({names})s?{_CONDITION}" for operation, names in _NAMES.items()})
REGISTERS = Registers(_SP, volatile=(0, 1, 2, 3, 12, 14))
_PROCESSOR = Processor(_name, _FORMS, REGISTERS)
