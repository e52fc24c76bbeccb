"""PowerPC instructions, of either width and byte order (Power ISA, book I, and the ELF ABI supplements)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import covered, find, integers
from kinsift.programs.description import Operation
from kinsift.programs.native.code import Code, Flow, Frame
from kinsift.programs.native.forms import NONE, Form, Operand, Registers, Rule, at, bits, signed, signed_at
from kinsift.programs.native.image import Image
from kinsift.programs.native.operations import Mnemonics
from kinsift.programs.native.risc import Control, Processor, Words, blocks, name_mnemonics

_SP, _TOC, _LINK, _COUNT = 1, 2, 32, 33
_BCTR, _READ_PC = 0x4E800420, 0x429F0005  # the second is bcl 20, 31, $+4
_SKIP_LITERAL = _READ_PC + 4  # the same, past a word that holds the distance to the GOT
_SETS_TOC = (0x3C4C0000, 0x3C400000)  # addis r2, r12 and lis r2
_LONGEST_TRACEBACK_NAME = 256


def sweep(image: Image, pieces: Sequence[Sequence[int]]) -> Code:
    return Code.join(_decode(image, start + -start % 4, end) for start, end in blocks(image, pieces))


def _decode(image: Image, start: int, end: int) -> Code:
    word = image.numbers(start, max(end - start, 0) // 4, "u4")
    rows = np.flatnonzero(~_data(image, start, word))
    code = Words(start + 4 * rows, word[rows])
    code.mark_all(_CONTROLS)
    code.plain[
        (code.word >> 26 >= 32) & (code.word >> 26 < 59) | (code.word >> 26 < 16) & (code.word >> 26 > 6)
    ] &= ~0xFFFC
    code.frame[code.where(0xFC1FFFFF, 0x7C0802A6)] = Frame.OPENS  # mflr
    code.frame[np.r_[code.where(0xFFFF8000, 0x94218000), code.where(0xFFFF8003, 0xF8218001)]] = Frame.PROLOGUE
    if image.word == 8:
        _skip_to_global_entries(image, code)
    decoded = code.folded(image, _PROCESSORS[image.word])
    _mark_stubs(code, decoded)
    if image.word == 4:
        _resolve_relative_stubs(code, decoded)
    return decoded


def _data(image: Image, start: int, word: NDArray) -> NDArray[np.bool_]:
    """The jump tables that follow a bctr, and the traceback tables that follow a 64-bit function."""
    is_distance = (word >> 16 == 0) & (word != 0) | (word >> 16 == 0xFFFF)
    others = np.r_[np.flatnonzero(~is_distance), len(word)]
    firsts = np.flatnonzero(word == _BCTR) + 1
    ends = others[others.searchsorted(firsts)]
    if image.word == 8:
        zeros = np.flatnonzero((word[1:] == 0) & np.isin(word[:-1] >> 26, (16, 18, 19, 24, 31, 58))) + 1
        zeros = np.r_[zeros, ends[ends > firsts]]
        zeros = zeros[np.r_[word, 1][zeros] == 0]
        sizes = integers(_traceback_size(image.read(start + 4 * row, 24)) for row in zeros.tolist())
        firsts, ends = np.r_[firsts, zeros], np.r_[ends, zeros + sizes]
    literals = np.flatnonzero(word == _SKIP_LITERAL) + 1
    return covered(len(word), np.r_[firsts, literals], np.r_[ends, literals + 1])


def _traceback_size(table: memoryview) -> int:
    """In words: a zero, eight bytes of flags, then perhaps the function's length and its name."""
    if len(table) < 12 or table[4] or table[5] > 14:
        return 1
    has_length, has_name = bool(table[6] & 0x20), bool(table[7] & 0x40)
    size = 12 + 4 * has_length
    if has_name:
        size += 2 + min(sum(table[size : size + 2]), _LONGEST_TRACEBACK_NAME)  # under 256, in either byte order
    return -(-size // 4)


def _skip_to_global_entries(image: Image, code: Words) -> None:
    """A function may begin with two instructions that set r2. Callers that share its r2 enter after them."""
    code.frame[code.where(0xFFFF0000, *_SETS_TOC)] = Frame.PROLOGUE
    rows = np.flatnonzero(code.target >= 0)
    code.target[rows[np.isin(image.gather(code.target[rows] - 8, "u4") & 0xFFFF0000, _SETS_TOC)]] -= 8


def _mark_stubs(code: Words, decoded: Code) -> None:
    """The linker's stubs lie among the functions. They use r11 and r12, and save and set r2."""
    word = code.word
    is_setup = np.isin(word >> 26, (15, 32, 58)) & np.isin(bits(word, 21, 5), (_TOC, 11, 12))
    is_setup |= np.isin(word, (0xF8410018, 0xF8410028, 0x7D6903A6, 0x7D8903A6, 0x28220000))
    is_setup &= (decoded.frame != Frame.PROLOGUE) & (decoded.flow < Flow.NOP)
    rows = decoded.having(Flow.JUMP_INDIRECT)
    while len(rows := rows[(rows > 0) & is_setup[rows - 1]] - 1):
        decoded.flow[rows] = Flow.SETUP
    decoded.operation[np.isin(word, (0xF8410018, 0xF8410028, 0xE8410018, 0xE8410028))] = Operation.PART


def _resolve_relative_stubs(code: Words, decoded: Code) -> None:
    """A position-independent stub finds its slot from r30, which each caller has set from its own address."""
    word = code.word
    jumps = np.flatnonzero((word == _BCTR) & (np.roll(word, 1) == 0x7D6903A6))
    has_upper = word[jumps - 3] >> 16 == 0x3D7E if len(word) > 3 else np.zeros(len(jumps), bool)
    is_relative = has_upper | (word[jumps - 2] >> 16 == 0x817E)
    jumps, has_upper = jumps[is_relative], has_upper[is_relative]
    reads, uppers = code.where(0xFFFFFFFF, _READ_PC), code.where(0xFFFF0000, 0x3FDE0000)
    lowers = code.where(0xFFFF0000, 0x3BDE0000)
    if not (len(jumps) and len(reads) and len(uppers) and len(lowers)):
        return
    calls = decoded.having(Flow.CALL)
    stubs = find(code.address[jumps - 2 - has_upper], code.target[calls])
    calls, stubs = calls[stubs >= 0], stubs[stubs >= 0]
    upper = uppers[uppers.searchsorted(calls) - 1]
    lower = lowers[np.minimum(lowers.searchsorted(upper), len(lowers) - 1)]
    base = code.address[reads[reads.searchsorted(upper) - 1]] + 4 + (signed(word[upper], 16) << 16)
    distance = signed(word[jumps - 2], 16) + has_upper * (signed(word[jumps - 2 - has_upper], 16) << 16)
    decoded.target[jumps[stubs]] = np.clip(base + signed(word[lower], 16) + distance[stubs], -1, 2**31 - 1)


def _name(words: NDArray) -> NDArray[np.uint32]:
    mode = capstone.CS_MODE_64 | capstone.CS_MODE_BIG_ENDIAN
    return name_mnemonics(capstone.CS_ARCH_PPC, mode, words.astype(">u4").tobytes(), _MNEMONICS)


def _rotation(words: NDArray) -> NDArray[np.int64]:
    """What rlwinm is used for: the count of a shift or a rotation, or else a mask."""
    count, first, last = bits(words, 11, 5), bits(words, 6, 5), bits(words, 1, 5)
    mask = (0xFFFFFFFF >> first) ^ (0x7FFFFFFF >> last)
    mask = signed(np.where(first <= last, mask, ~mask), 32)
    return np.where(count == 0, mask, np.where((last == 31) & (first > 0), 32 - count, count))


def _wide_rotation(words: NDArray) -> NDArray[np.int64]:
    """The same for rldicl and its kin."""
    count, edge = bits(words, 11, 5) | bits(words, 1, 1) << 5, bits(words, 6, 5) | words & 32
    clears_left = words & 0x1C == 0
    mask = np.where(clears_left, (1 << 64 - np.maximum(edge, 33)) - 1, -1 << 63 - edge) * ~(clears_left & (edge <= 32))
    return np.where(count == 0, mask, np.where(clears_left & (edge > 0), 64 - count, count))


def _base(words: NDArray) -> NDArray[np.int64]:
    """As a base, r0 stands for zero."""
    return np.where(words & 0x1F0000, bits(words, 16, 5), NONE)


def _extended(number: int, *operands: Operand, **named: Operand) -> Form:
    return Form(0xFC0007FE, 31 << 26 | number << 1, *operands, **named)  # type: ignore[arg-type]


_T, _A, _B, _SIGNED, _UPPER = at(21, 5), at(16, 5), at(11, 5), signed_at(0, 16), signed_at(0, 16, 1 << 16)
_OPCODE = 0xFC000000
_CONTROLS = (
    Control(0xFC000002, 0x40000000, Flow.BRANCH, signed_at(2, 14, 4), 0xFFFC),
    Control(0xFC000003, 0x48000000, Flow.JUMP, signed_at(2, 24, 4), 0x3FFFFFC),
    Control(0xFC000003, 0x48000001, Flow.CALL, signed_at(2, 24, 4), 0x3FFFFFC),
    Control(0xFFFFFFFF, _READ_PC, Flow.PLAIN),
    Control(0xFFFFFFFF, _SKIP_LITERAL, Flow.JUMP, lambda words: 8),
    Control(0xFFFFFFFF, 0x4E800020, Flow.RETURN),
    Control(0xFFFFFFFF, 0x7FE00008, Flow.RETURN),  # trap
    Control(0xFFFFFFFF, _BCTR, Flow.JUMP_INDIRECT),
    Control(0xFFFFFFFF, 0x4CE20420, Flow.JUMP_INDIRECT),  # bnectr ends a stub that is safe for threads
    Control(0xFFFFFBFF, 0x4E800021, Flow.CALL_INDIRECT),
    Control(0xFF9CFFFF, 0x60000000, Flow.NOP),  # also the ori r1 and ori r2 that end a dispatch group
    Control(0xFFFFFFFF, 0, Flow.ZEROS),
)
_LOADS = {32: 4, 34: 1, 40: 2, 42: 2}
_STORES = {36: 4, 38: 1, 44: 2}
_INDEXED_LOADS = {21: 8, 23: 4, 87: 1, 279: 2, 341: 4, 343: 2}
_INDEXED_OTHERS = (149, 151, 215, 407, 103, 231, 535, 599, 663, 727, 780, 844, 908, 972)  # stores, and vectors
_LOGICAL = (24, 26, 27, 28, 58, 60, 124, 284, 316, 412, 444, 476, 536, 539, 792, 794, 922, 954, 986)
_FORMS = (
    *(Form(_OPCODE, number << 26) for number in (4, 19, 59, 60, 61, 63)),  # mostly newer than the disassembler
    Form(_OPCODE, 31 << 26, Rule.OTHER, _T, _A, second=_B),
    *(_extended(number, Rule.OTHER, _A, _T, second=_B) for number in _LOGICAL),
    *(_extended(number, Rule.OTHER, _A, _T) for number in (26, 58, 922, 954)),
    _extended(986, Rule.ADD, _A, _T),  # extsw
    _extended(824, Rule.OTHER, _A, _T, _B),  # srawi
    Form(0xFC0007FC, 31 << 26 | 413 << 2, Rule.OTHER, _A, _T, lambda w: bits(w, 11, 5) | bits(w, 1, 1) << 5),  # sradi
    Form(0xFC0007BE, 31 << 26, Rule.OTHER, NONE, _A, second=_B),  # cmp, cmpl
    _extended(266, Rule.SUM, _T, _A, second=_B),
    _extended(40, Rule.OTHER, _T, _B, second=_A),  # subf
    *(_extended(number, Rule.OTHER, _T, _A) for number in (104, 202)),  # neg, addze
    *(_extended(number, Rule.OTHER, _T) for number in (19, 339)),  # from special registers
    *(_extended(number) for number in (144, 467)),
    *(_extended(number, Rule.LOAD, _T, _base, second=_B, width=size) for number, size in _INDEXED_LOADS.items()),
    *(_extended(number, Rule.LOAD, NONE, _base, second=_B) for number in _INDEXED_OTHERS),
    Form(0xFC1FFFFF, 0x7C0802A6, Rule.ADD, _T, _LINK, upper=True),  # mflr
    Form(0xFC1FFFFF, 0x7C0803A6, Rule.ADD, _LINK, _T, upper=True),  # mtlr
    Form(0xFC1FFFFF, 0x7C0903A6, Rule.ADD, _COUNT, _T),  # mtctr
    *(Form(0xFFFFFFFF, word, Rule.SET, _LINK, number=4, pc=1, upper=True) for word in (_READ_PC, _SKIP_LITERAL)),
    Form(0xFC0007FE, 0x4C000420, Rule.TRANSFER, NONE, _COUNT),
    Form(0xFFFFFFFF, 0x4E800021, Rule.TRANSFER, NONE, _LINK),
    *(Form(_OPCODE, number << 26, Rule.OTHER, _T, _A, _SIGNED) for number in (7, 8, 12, 13)),
    Form(_OPCODE, 10 << 26, Rule.OTHER, NONE, _A, at(0, 16)),  # cmpli
    Form(_OPCODE, 11 << 26, Rule.OTHER, NONE, _A, _SIGNED),  # cmpi
    Form(_OPCODE, 14 << 26, Rule.ADD, _T, _A, _SIGNED),
    Form(0xFC1F0000, 14 << 26, Rule.SET, _T, number=_SIGNED),
    Form(_OPCODE, 15 << 26, Rule.ADD, _T, _A, _UPPER, upper=True),
    Form(0xFC1F0000, 15 << 26, Rule.SET, _T, number=_UPPER, upper=True),
    Form(_OPCODE, 20 << 26, Rule.OTHER, _A, _T),  # rlwimi
    Form(_OPCODE, 21 << 26, Rule.OTHER, _A, _T, _rotation),
    Form(0xFC00F800, 21 << 26, Rule.OTHER, _A, _T, _rotation, operation=Operation.AND),
    Form(_OPCODE, 23 << 26, Rule.OTHER, _A, _T, second=_B),
    Form(_OPCODE, 24 << 26, Rule.OR, _A, _T, at(0, 16)),
    Form(0xFF9CFFFF, 24 << 26),  # no-ops
    Form(_OPCODE, 25 << 26, Rule.OR, _A, _T, at(0, 16, 1 << 16)),
    Form(_OPCODE, 26 << 26, Rule.XOR, _A, _T, at(0, 16)),
    Form(_OPCODE, 27 << 26, Rule.XOR, _A, _T, at(0, 16, 1 << 16)),
    Form(_OPCODE, 28 << 26, Rule.OTHER, _A, _T, at(0, 16)),
    Form(_OPCODE, 29 << 26, Rule.OTHER, _A, _T, at(0, 16, 1 << 16)),
    Form(_OPCODE, 30 << 26, Rule.OTHER, _A, _T, _wide_rotation),
    Form(0xFC00F802, 30 << 26, Rule.OTHER, _A, _T, _wide_rotation, operation=Operation.AND),
    Form(0xFC00FFFF, 0x78000020, Rule.ADD, _A, _T, operation=Operation.EXTEND),  # clrldi 32
    Form(0xFC00FFFF, 0x780007C6, Rule.SHIFT, _A, _T, 32),  # sldi 32
    *(Form(0xF8000000, number << 26, Rule.LOAD, _T, _base, _SIGNED, width=size) for number, size in _LOADS.items()),
    *(Form(0xF8000000, number << 26, Rule.STORE, NONE, _base, _SIGNED, _T, size) for number, size in _STORES.items()),
    Form(0xE0000000, 48 << 26, Rule.LOAD, NONE, _base, _SIGNED),  # of floating-point registers
    Form(_OPCODE, 58 << 26, Rule.LOAD, _T, _base, signed_at(2, 14, 4), width=lambda w: 8 - 2 * (w & 2)),
    Form(_OPCODE, 62 << 26, Rule.STORE, NONE, _base, signed_at(2, 14, 4), _T, 8),
    # mr is an or of one register with itself.
    *(Form(0xFFE0FFFE, 0x7C000378 | n << 21 | n << 11, Rule.ADD, _A, n) for n in range(32)),
)
_MNEMONICS = Mnemonics(
    SYSTEM="scv?|.*sync|eieio|l.arx|st.cx\\.",
    STACK="lmw|stmw",
    BRANCH="b.+lr[+-]?",
    LOAD="l[bhwdfvx].*",
    STORE="st.*",
    FLOAT="[fv].*|x[svx].*|m[tf](vsr|fpr|vr).*",
    MOVE="mr\\.?|lis?|m[tf](ctr|cr|o?crf)",
    PART="cr(clr|set|xor|eqv)",
    ADD="add.*",
    SUBTRACT="sub.*",
    MULTIPLY="mul.*|madd.*",
    DIVIDE="div.*|mod.*",
    AND="n?and.*|clr.*",
    OR="n?or.*",
    XOR="xor.*|eqv.?",
    NEGATE="neg.?|not.?",
    SHIFT_LEFT="sl[wd].*|rldic[r.]*",
    SHIFT_RIGHT="sr.*|rldicl.?|rlwinm.?",
    ROTATE="rot.*|rlwnm.?",
    EXTEND="exts.*",
    BITS="cnt.*|popcnt.*|rl.imi.?",
    COMPARE="cmp.*",
    SELECT="isel.*",
)
_REGISTERS = Registers(_SP, (0, *range(3, 13), _LINK, _COUNT))
_PROCESSORS = {
    4: Processor(_name, _FORMS, _REGISTERS),
    8: Processor(_name, _FORMS, replace(_REGISTERS, global_pointer=_TOC)),
}
