"""ARM64 instructions (Arm Architecture Reference Manual, "A64 instruction set encoding")."""

from __future__ import annotations

from collections.abc import Sequence

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import integers, pairs, places_in_runs, rows_by_label
from kinsift.programs.description import Operation
from kinsift.programs.native.arm64_addresses import ADD, ADRP, LOAD, adr_distances, adrp_pages
from kinsift.programs.native.code import Code, Flow, Frame, Writes
from kinsift.programs.native.forms import NONE, Form, Registers, Rule, at, bits, signed, signed_at
from kinsift.programs.native.image import Image
from kinsift.programs.native.operations import Mnemonics
from kinsift.programs.native.risc import Processor, Words, blocks, name_slots

_LINKER_REGISTERS = (16, 17)
_BATCH_BYTES = 1 << 22
_FRAME_POINTER = 29  # from here on, a register's number can change an instruction's name or shape
# The commonest instructions as (mask, pattern), and the lowest bit of each of their registers.
_REGISTER_FIELDS = {
    (0x1F000000, 0x10000000): (0,),  # adr, adrp
    (0x1F800000, 0x11000000): (0, 5),  # add, sub with an immediate
    (0x1F800000, 0x12000000): (0, 5),  # logic with an immediate
    (0x1F800000, 0x12800000): (0,),  # mov of an immediate
    (0x1E000000, 0x0A000000): (0, 5, 16),  # add, sub and logic with a register
    (0x7C000000, 0x34000000): (0,),  # cbz, tbz
    (0x3B800000, 0x39000000): (0, 5),  # ldr, str at an unsigned offset
    (0x3BA00C00, 0x38000000): (0, 5),  # ldur, stur
    (0x3B800000, 0x29000000): (0, 5, 10),  # ldp, stp
}


def sweep(image: Image, pieces: Sequence[Sequence[int]]) -> Code:
    aligned = pairs((start + -start % 4, end) for start, end in blocks(image, pieces))
    # Skimming leaves many small blocks, which would each cost as much as a thousand instructions.
    batches = np.cumsum(np.diff(aligned).ravel()) // _BATCH_BYTES if len(image.undecoded) else np.arange(len(aligned))
    return Code.join(_decode(image, aligned[rows]) for rows in rows_by_label(batches) if len(rows))


def _decode(image: Image, spans: NDArray[np.int64]) -> Code:
    parts = [image.instructions(start, max(end - start, 0) // 4, "u4") for start, end in spans.tolist()]
    counts, word = integers(map(len, parts)), np.concatenate(parts)
    code = Words(spans[:, 0].repeat(counts) + 4 * places_in_runs(counts), word)
    for mask, value, flow, low, width in (
        (0xFC000000, 0x94000000, Flow.CALL, 0, 26),
        (0xFC000000, 0x14000000, Flow.JUMP, 0, 26),
        (0xFF000010, 0x54000000, Flow.BRANCH, 5, 19),
        (0x7E000000, 0x34000000, Flow.BRANCH, 5, 19),  # cbz, cbnz
        (0x7E000000, 0x36000000, Flow.BRANCH, 5, 14),  # tbz, tbnz
        (0x3B000000, 0x18000000, Flow.ACCESS, 5, 19),  # ldr of a literal
    ):
        rows = code.where(mask, value)
        code.mark(rows, flow, code.address[rows] + 4 * signed(word[rows] >> low, width), (1 << width) - 1 << low)
    code.mark(code.where(0xFEFF0000, 0xD65F0000), Flow.RETURN)
    code.mark(code.where(0xFFE0001F, 0xD4200000), Flow.RETURN)  # brk
    code.mark(code.where(0xFFFFFFFF, 0xD503201F), Flow.NOP)
    code.mark(code.where(0xFFFFFFFF, 0), Flow.ZEROS)
    code.frame[code.where(0xFE407C00, 0xA8007800)] = Frame.PROLOGUE  # stp of lr
    code.frame[code.where(0xFEC0001F, 0xF800001E)] = Frame.PROLOGUE  # str of lr
    _addresses(image, code)
    moves = code.where(0x1F800000, 0x12800000)
    code.constant[moves] = bits(word[moves], 5, 16) << 16 * (bits(word[moves], 21, 2) & 1)
    code.plain[moves] &= ~(0xFFFF << 5)
    compares = code.where(0x7FC0001F, 0x7100001F)
    code.constant[compares] = bits(word[compares], 10, 12)
    code.plain = _with_stock_registers(code.plain)
    decoded = code.code(image, _PROCESSOR)
    # Narrow entries count instructions. gcc extends their sign as it adds them; clang does not.
    switches = decoded.having(Flow.SWITCH)
    is_signed = word[switches - 1] & 0x208000 == 0x208000
    decoded.value[switches] = np.where(is_signed, -4, 4) * (decoded.width[switches] < 4)
    return decoded


def _with_stock_registers(words: NDArray[np.int64]) -> NDArray[np.int64]:
    """Words of the same names and shapes, of which far fewer are distinct and need asking capstone about."""
    words = words.astype(np.uint32)
    may_be_invalid = words & 31 == words >> 10 & 31  # as a load of a pair into one register is
    for (mask, pattern), fields in _REGISTER_FIELDS.items():
        rows = np.flatnonzero((words & mask == pattern) & ~may_be_invalid)
        chosen = words[rows]
        for stock, low in enumerate(fields):
            registers = chosen >> low & 31
            chosen ^= (registers ^ stock) * (registers < _FRAME_POINTER) << low
        words[rows] = chosen
    return words.astype(np.int64)


def _addresses(image: Image, code: Words) -> None:
    """An address takes two instructions: adrp for its page, then an add or a load for the rest."""
    word = code.word
    destination, source = word & 31, bits(word, 5, 5)
    pages, adds, loads = (code.where(*ADRP), code.where(*ADD), code.where(*LOAD))
    near, copies = code.where(0x9F000000, 0x10000000), code.where(0xFFE0FFE0, 0xAA0003E0)
    code.mark(near, Flow.PLAIN, code.address[near] + adr_distances(word[near]), 0x60FFFFE0)
    code.plain[pages] &= ~0x60FFFFE0
    page = np.full(len(word), -1)
    page[pages] = adrp_pages(image, code.address[pages], word[pages])

    writers = np.r_[pages, adds, loads, near, copies]
    writes = Writes(writers, destination[writers])
    for rows, flow, scale in ((adds, Flow.PLAIN, 1), (loads, Flow.ACCESS, 8)):
        origin = page[writes.before(rows, source[rows])]
        rows, origin = rows[origin >= 0], origin[origin >= 0]
        code.mark(rows, flow, origin + scale * bits(word[rows], 10, 12), 0xFFF << 10)
        code.plain[rows] |= 0x800 << 10  # not 0, which would read as a plain move or field

    jumps = code.where(0xFEFFF000, 0xD61F0000)
    for rows, flow in ((code.where(0xFEFFF000, 0xD63F0000), Flow.CALL_INDIRECT), (jumps, Flow.JUMP_INDIRECT)):
        setter = writes.before(rows, source[rows])
        code.mark(rows, flow, np.where(code.flow[setter] == Flow.ACCESS, code.target[setter], -1))
    adds_register = (word[jumps - 1] & 0xFF000000 == 0x8B000000) & (destination[jumps - 1] == source[jumps])
    code.mark(jumps[adds_register], Flow.SWITCH, np.array(-1))
    stub = (code.flow < Flow.CALL) & np.isin(destination, _LINKER_REGISTERS)
    code.flow[stub | (word == 0xD503245F)] = Flow.SETUP  # bti c


def _name(words: NDArray) -> NDArray[np.uint32]:
    return name_slots(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM, words.astype("<u4").tobytes(), _MNEMONICS)


def _bitmask(words: NDArray) -> NDArray[np.int64]:
    """The immediate of a logical instruction: a rotated run of ones, repeated (DecodeBitMasks)."""
    pattern = bits(words, 22, 1) << 6 | ~bits(words, 10, 6) & 63
    size = 1 << np.log2(np.maximum(pattern, 2)).astype(np.int64)
    ones, rotation, size = np.array([words >> 10 & size - 1, words >> 16 & size - 1, size], np.uint64)
    run, whole = (np.uint64(2) << ones) - np.uint64(1), (np.uint64(1) << size) - np.uint64(1)
    element = (run >> rotation | run << size - rotation) & whole
    value = (element * (np.uint64(2**64 - 1) // whole)).view(np.int64)
    return np.where(words >> 31, value, signed(value, 32))


def _shifted(words: NDArray) -> NDArray[np.int64]:
    return bits(words, 10, 12) << 12 * bits(words, 22, 1)


def _half(words: NDArray) -> NDArray[np.int64]:
    return bits(words, 5, 16) << 16 * bits(words, 21, 2)


def _shift_count(words: NDArray) -> NDArray[np.int64]:
    """A shift is a move of a bit field."""
    right, last = bits(words, 16, 6), bits(words, 10, 6)
    return np.where(last < right, (32 << (words >> 31)) - right, right)


def _distance(words: NDArray) -> NDArray[np.int64]:
    return signed(bits(words, 5, 19) << 2 | bits(words, 29, 2), 21)


def _size(words: NDArray) -> NDArray[np.int64]:
    return np.where(words & 0x04800000 == 0x04800000, 16, 1 << (words >> 30))


def _scaled(words: NDArray) -> NDArray[np.int64]:
    return bits(words, 10, 12) * _size(words)


def _loaded(words: NDArray) -> NDArray[np.int64]:
    """The general register that an access loads."""
    return np.where((words & 0x04000000 == 0) & (words & 0xC00000 > 0), words & 31, NONE)


def _pair_offset(words: NDArray) -> NDArray[np.int64]:
    return signed(words >> 15, 7) << 2 + np.where(words & 0x04000000, words >> 30, words >> 31)


_D, _N, _M = at(0, 5), at(5, 5), at(16, 5)
_FORMS = (
    Form(0x1C000000, 0x10000000, Rule.OTHER, _D, _N),
    Form(0x0E000000, 0x0A000000, Rule.OTHER, _D, _N, second=_M),
    Form(0x5FE00000, 0x5AC00000, Rule.OTHER, _D, _N),  # rev, clz
    Form(0x1FE00000, 0x1A400000, Rule.OTHER, NONE, _N, second=_M),  # ccmp
    Form(0x1FE00800, 0x1A400800, Rule.OTHER, NONE, _N, lambda w: bits(w, 16, 5) * (2 * bits(w, 30, 1) - 1)),
    Form(0x7F000000, 0x0B000000, Rule.SUM, _D, _N, second=_M),
    Form(0x7FE0FFE0, 0x2A0003E0, Rule.ADD, _D, _M),  # mov
    Form(0x7FFFFFE0, 0x2A1F03E0, Rule.SET, _D),  # mov from the zero register
    Form(0x9F000000, 0x10000000, Rule.SET, _D, number=_distance, pc=1),  # adr
    Form(0x9F000000, 0x90000000, Rule.SET, _D, number=lambda w: _distance(w) << 12, pc=4096, upper=True),
    Form(0x5F800000, 0x11000000, Rule.ADD, _D, _N, _shifted),
    Form(0x5F800000, 0x51000000, Rule.ADD, _D, _N, lambda w: -_shifted(w), operation=Operation.ADD),
    Form(0x7F80001F, 0x7100001F, Rule.OTHER, NONE, _N, _shifted),  # cmp
    Form(0x7F80001F, 0x3100001F, Rule.OTHER, NONE, _N, lambda w: -_shifted(w)),  # cmn
    Form(0x3F00001F, 0x2B00001F, Rule.OTHER, NONE, _N, second=_M),  # cmp of registers
    Form(0x7F00001F, 0x6A00001F, Rule.OTHER, NONE, _N, second=_M),  # tst of registers
    Form(0x1F800000, 0x12000000, Rule.OTHER, _D, _N, _bitmask),
    Form(0x7F80001F, 0x7200001F, Rule.OTHER, NONE, _N, _bitmask),  # tst
    Form(0x7F8003E0, 0x320003E0, Rule.SET, _D, number=_bitmask),
    Form(0x7F800000, 0x52800000, Rule.SET, _D, number=_half),  # movz
    Form(0x7F800000, 0x12800000, Rule.SET, _D, number=lambda w: np.where(w >> 31, ~_half(w), signed(~_half(w), 32))),
    Form(0x7F800000, 0x72800000, Rule.INSERT, _D, _D, _half, width=at(21, 2, 16)),  # movk
    Form(0x1F800000, 0x13000000, Rule.OTHER, _D, _N, _shift_count),
    Form(0x7F800000, 0x13800000, Rule.OTHER, _D, _N, at(10, 6)),  # ror
    Form(0x7E000000, 0x36000000, Rule.OTHER, number=lambda w: 1 << (bits(w, 19, 5) | w >> 31 << 5)),  # tbz
    Form(0xFF000000, 0x18000000, Rule.LITERAL, _D, number=signed_at(5, 19, 4), width=4, pc=1),
    Form(0xFF000000, 0x58000000, Rule.LITERAL, _D, number=signed_at(5, 19, 4), width=8, pc=1),
    Form(0x3A000000, 0x28000000, Rule.LOAD, NONE, _N, _pair_offset),
    Form(0x3E400000, 0x28400000, Rule.LOAD, _D, _N, _pair_offset),
    Form(0x3B000000, 0x39000000, Rule.LOAD, _loaded, _N, _scaled, width=_size),
    Form(0x3FC00000, 0x39000000, Rule.STORE, NONE, _N, _scaled, _D, _size),
    Form(0x3B200000, 0x38000000, Rule.LOAD, _loaded, _N, signed_at(12, 9), width=_size),
    Form(0x3FE00000, 0x38000000, Rule.STORE, NONE, _N, signed_at(12, 9), _D, _size),
    Form(0x3B200C00, 0x38000400, Rule.LOAD, _loaded, _N, width=_size),  # the pointer moves on afterwards
    Form(0x3B200C00, 0x38200800, Rule.LOAD, _loaded, _N, second=_M, width=_size),
    Form(0xFEDFF000, 0xD61F0000, Rule.TRANSFER, NONE, _N),
)
_MNEMONICS = Mnemonics(
    SYSTEM="svc|[di][ms]b|ld[al]?x[rp].?|stl?x[rp].?|cas.*|swp.*|ldadd.*",
    LOAD="ld.*",
    STORE="st.*",
    MOVE="mov[knz]?",
    ADD="ad[dc]s?",
    SUBTRACT="s(ub|bc)s?",
    MULTIPLY="[su]?m(ul|add|sub|neg)[lh]?",
    DIVIDE="[su]div",
    AND="ands?|bics?|tst",
    OR="or[rn]",
    XOR="eo[rn]",
    NEGATE="negs?|mvn",
    SHIFT_LEFT="lsl|[su]bfiz",
    SHIFT_RIGHT="[la]sr|[su]bfx",
    ROTATE="ror|extr",
    EXTEND="[su]xt[bhw]",
    BITS="rev.*|rbit|cl[zs]|bf.*",
    COMPARE="c?cm[pn]",
    SELECT="cs(el|et|etm|inc|inv|neg)|c(inc|inv|neg)",
    FLOAT="f.*|[su]cvtf|movi|mvni|dup|ins|umov|ext|zip.|uzp.|tbl",
)
_PROCESSOR = Processor(_name, _FORMS, Registers(stack=31, volatile=range(19)))
