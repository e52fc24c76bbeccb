"""SuperH instructions, and the literals and jump tables among them (SH-4 Software Manual)."""

from __future__ import annotations

from collections.abc import Sequence

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import find, within
from kinsift.programs.description import Operation
from kinsift.programs.native.code import Code, Flow, Frame
from kinsift.programs.native.forms import NONE, Form, Operand, Registers, Rule, at, bits, signed_at
from kinsift.programs.native.image import Image
from kinsift.programs.native.operations import Mnemonics
from kinsift.programs.native.risc import Control, Processor, Words, blocks, name_mnemonics, table_size

_SP = 15
_MOVA, _BRAF = 0xC700, 0x0023
_LONGEST_DISPATCH = 8  # instructions from a mova to its braf
_BOUND_WITHIN = 24
_FLOATS_WITHIN = 96
_SETS_R0 = (0x50, 0x60, 0x90, 0xC7, 0xD0, 0xE0)  # the first bytes of moves


def sweep(image: Image, pieces: Sequence[Sequence[int]]) -> Code:
    return Code.join(_decode(image, start + start % 2, end) for start, end in blocks(image, pieces))


def _decode(image: Image, start: int, end: int) -> Code:
    half = image.numbers(start, max(end - start, 0) // 2, "u2")
    is_data, switches = _data(image, start, half)
    rows = np.flatnonzero(~is_data)
    code = Words(start + 2 * rows, half[rows])
    code.mark_all(_CONTROLS)
    nops = code.where(0xFFFF, 0x0009)
    aligning = nops[_points_at(is_data, rows[nops] + 1) & (code.flow[nops - 1] < Flow.CALL)]
    code.flow[aligning] = Flow.ZEROS
    code.frame[code.where(0xFFFF, 0x4F22)] = Frame.PROLOGUE  # saves the return address
    jumps = find(code.address, switches[:, 0])
    switches, jumps = switches[jumps >= 0], jumps[jumps >= 0]
    code.mark(jumps, Flow.SWITCH, switches[:, 1])
    decoded = code.folded(image, _PROCESSOR, 2)

    # Within a function, a jump is a bra, or a braf straight after the load of a short distance.
    jumps = decoded.having(Flow.JUMP)
    is_local = (code.word[jumps - 1] >> 12 == 10) | (code.word[np.maximum(jumps - 2, 0)] >> 12 == 9)
    decoded.frame[jumps[~is_local]] = Frame.LEAVES

    rows = decoded.having(Flow.SWITCH)
    known = find(switches[:, 0], decoded.address[rows] - 2)  # the delay slot stands for the jump
    rows, (_, _, width, scale) = rows[known >= 0], switches[known[known >= 0]].T
    decoded.offset[rows], decoded.width[rows], decoded.value[rows] = decoded.address[rows] + 2, width, scale
    # The address of a literal or of a table is not that of a function.
    decoded.target[(decoded.flow < Flow.NOP) & _points_at(is_data, (decoded.target - start) // 2)] = -1
    if image.stubs is None or within(image.stubs, np.array([start, end - 2])).any():
        _resolve_stubs(image, code, decoded)
    return decoded


def _points_at(is_data: NDArray[np.bool_], rows: NDArray) -> NDArray[np.bool_]:
    return np.r_[False, is_data, False][np.clip(rows + 1, 0, len(is_data) + 1)]


def _data(image: Image, start: int, half: NDArray) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Which halfwords are data, and (jump, table, width, scale) of each switch.

    Code only refers forwards, so one pass tells the real references from the data that looks like them.
    """
    top = half >> 12
    rows = np.flatnonzero((top == 9) | (top == 13) | (half & 0xFF00 == _MOVA))
    is_short = top[rows] == 9
    aligned = ((start + 2 * rows & ~3) - start) // 2
    literals = np.where(is_short, rows + 2 + (half[rows] & 255), aligned + 2 + 2 * (half[rows] & 255))
    is_data = bytearray(len(half) + 2048)
    switches = []
    for row, literal, kind in zip(rows.tolist(), literals.tolist(), top[rows].tolist(), strict=True):
        if is_data[row]:
            continue
        # An atomic sequence begins with the address of its end, and a copy of the stack pointer.
        if kind == 12 and 0x61F3 in half[row + 1 : row + 3]:
            continue
        size = 1 if kind == 9 else 2
        if kind == 12:
            size *= max(_floats_loaded(half[row + 1 : min(row + _FLOATS_WITHIN, literal)].tolist()), 1)
        if kind == 12 and (switch := _switch(image, start, half, row, literal)):
            switches.append(switch[:4])
            size = min(switch[4], len(is_data) - literal)
        is_data[literal : literal + size] = b"\1" * size
    found = np.array(switches, np.int64).reshape(-1, 4)
    is_data = is_data.replace(b"\1\0\1", b"\1\1\1")  # what aligns the long literals after the short ones
    return np.frombuffer(is_data, bool, len(half)), found[np.argsort(found[:, 0])]


def _floats_loaded(following: list[int]) -> int:
    """After a mova, each fmov from r0 reads the next word of the pool, until r0 is set again or control leaves."""
    count = 0
    for index, word in enumerate(following):
        earlier = following[index - 2] if index > 1 else 0  # its delay slot is over
        has_left = earlier >> 12 in (10, 11) or earlier & 0xF0DF in (0x000B, 0x400B, 0x0003)
        if has_left or word >> 8 in _SETS_R0:
            break
        count += word & 0xF0FE == 0xF008
        if word & 0xF0FF == 0xF008:  # r0 does not move on
            break
    return count


def _switch(image: Image, start: int, half: NDArray, row: int, table: int) -> tuple[int, int, int, int, int] | None:
    """(jump, table, width, scale, halfwords of the table) if the mova in this row belongs to a switch."""
    following = half[row + 1 : row + 1 + _LONGEST_DISPATCH].tolist()
    jump = next((index for index, word in enumerate(following) if word & 0xF0FF == _BRAF), None)
    load = next((word for word in following[:jump] if 0x000C <= word & 0xF00F <= 0x000E), None)
    if jump is None or load is None or load >> 4 & 15 == 12:  # from r12 on, it would be the GOT
        return None
    width = 1 << (load & 3)
    is_unsigned = any(word & 0xF00E == 0x600C for word in following[:jump])  # extu
    address, place = start + 2 * (row + 1 + jump), start + 2 * table
    cases = address + 4 + image.numbers(place, 1024, f"{'u' if is_unsigned else 'i'}{width}")
    size = table_size(place, width, cases, _bound(half[max(row - _BOUND_WITHIN, 0) : row].tolist()))
    return address, place, width, 0 if width == 4 else 1 if is_unsigned else -1, (size + 1) // 2


def _bound(earlier: list[int]) -> int | None:
    """The number of cases, from the mov of an immediate into the register that cmp/hi compares with."""
    compare = next((index for index in reversed(range(len(earlier))) if earlier[index] & 0xF00F == 0x3006), None)
    if compare is None:
        return None
    register = earlier[compare] >> 4 & 15
    setter = next((word for word in reversed(earlier[:compare]) if word >> 8 in (0xE0 | register, 0x90 | register)), 0)
    return (setter & 127) + 1 if setter >> 12 == 14 else None


def _resolve_stubs(image: Image, code: Words, decoded: Code) -> None:
    """A PLT entry loads its slot's address, or the slot's distance from the GOT, then the slot, and jumps."""
    word = np.r_[code.word, np.zeros(5, np.int64)]
    firsts = code.where(0xFF00, 0xD000)
    for load, distance, origin in ((0x6002, 3, 0), (0x00CE, 2, (image.global_pointer or 0) + image.base)):
        rows = firsts[(word[firsts + 1] == load) & (word[firsts + distance] == 0x402B)]
        rows = rows[rows + distance + 1 < len(decoded)]
        literals = image.gather((code.address[rows] & ~3) + 4 + 4 * (word[rows] & 255), "i4")
        decoded.flow[rows[:, None] + np.arange(distance + 1)] = Flow.SETUP
        decoded.flow[rows + distance + 1] = Flow.JUMP_INDIRECT
        decoded.target[rows + distance + 1] = image.offsets(literals + origin)


def _has_delay_slot(words: NDArray) -> NDArray[np.bool_]:
    return words & 0xFD00 != 0x8900  # bt and bf have none


def _name(words: NDArray) -> NDArray[np.uint32]:
    mode = capstone.CS_MODE_SH4A | capstone.CS_MODE_SHFPU
    return name_mnemonics(capstone.CS_ARCH_SH, mode, words.astype("<u2").tobytes(), _MNEMONICS, 2)


def _size(words: NDArray) -> NDArray[np.int64]:
    return 1 << (words & 3)


def _after(operand: Operand) -> Operand:
    """Distances count from four bytes past the instruction."""
    return lambda words: 4 + (operand(words) if callable(operand) else operand)


def _access(mask: int, pattern: int, operation: int, rule: int, *operands: Operand) -> Form:
    """Every move is called mov."""
    return Form(mask, pattern, rule, *operands, operation=operation)  # type: ignore[arg-type, misc]


_N, _M, _BYTE, _SIGNED = at(8, 4), at(4, 4), at(0, 8), signed_at(0, 8)
_LOAD, _STORE = Operation.LOAD, Operation.STORE
_CONTROLS = (
    Control(0xF900, 0x8900, Flow.BRANCH, _after(signed_at(0, 8, 2)), 0xFF),
    Control(0xF000, 0xA000, Flow.JUMP, _after(signed_at(0, 12, 2)), 0xFFF),
    Control(0xF000, 0xB000, Flow.CALL, _after(signed_at(0, 12, 2)), 0xFFF),
    Control(0xF0FF, 0x400B, Flow.CALL_INDIRECT),
    Control(0xF0FF, 0x0003, Flow.CALL_INDIRECT),
    Control(0xF0FF, 0x402B, Flow.JUMP_INDIRECT),
    Control(0xF0FF, _BRAF, Flow.JUMP_INDIRECT),
    Control(0xFFFF, 0x000B, Flow.RETURN),
    Control(0xFFFF, 0x0009, Flow.NOP),
    Control(0xFFFF, 0, Flow.ZEROS),
)
_SHIFTS = {0x00: 1, 0x20: 1, 0x08: 2, 0x18: 8, 0x28: 16}
_FORMS = (
    Form(0xF00F, 0x000A, Rule.OTHER, _N),  # sts
    Form(0xF00F, 0x0002, Rule.OTHER, _N),  # stc
    Form(0xF0FF, 0x0029, Rule.OTHER, _N),  # movt
    Form(0xF00F, 0x0007, Rule.OTHER, NONE, _N, second=_M),  # mul.l
    Form(0xF0DF, 0x0003, Rule.TRANSFER, NONE, _N, 4, pc=1),  # bsrf, braf
    Form(0xF0DF, 0x400B, Rule.TRANSFER, NONE, _N),  # jsr, jmp
    Form(0xF008, 0x2008, Rule.OTHER, _N, _N, second=_M),
    Form(0xF00F, 0x2008, Rule.OTHER, NONE, _N, second=_M),  # tst
    Form(0xF008, 0x3000, Rule.OTHER, NONE, _N, second=_M),  # comparisons
    Form(0xF008, 0x3008, Rule.OTHER, _N, _N, second=_M),
    Form(0xF00F, 0x300C, Rule.SUM, _N, _N, second=_M),
    Form(0xF00E, 0x400C, Rule.OTHER, _N, _N, second=_M),  # shifts by a register
    Form(0xF0FF, 0x4010, Rule.OTHER, _N, _N, -1),  # dt
    *(Form(0xF0FF, 0x4000 | pattern, Rule.SHIFT, _N, _N, count) for pattern, count in _SHIFTS.items()),
    *(Form(0xF0FF, 0x4001 | pattern, Rule.OTHER, _N, _N, count) for pattern, count in _SHIFTS.items()),
    Form(0xF000, 0x6000, Rule.OTHER, _N, _M),
    Form(0xF00F, 0x6003, Rule.ADD, _N, _M),
    Form(0xF000, 0x7000, Rule.ADD, _N, _N, _SIGNED),
    Form(0xF000, 0xE000, Rule.SET, _N, number=_SIGNED),
    Form(0xFF00, 0x8800, Rule.OTHER, NONE, 0, _SIGNED),  # cmp/eq
    Form(0xFC00, 0xC800, Rule.OTHER, lambda w: np.where(w & 0x300, 0, NONE), 0, _BYTE),  # tst, and, xor, or
    Form(0xFF00, _MOVA, Rule.SET, 0, number=_after(at(0, 8, 4)), pc=4, upper=True),
    Form(0xF000, 0x9000, Rule.LITERAL, _N, number=_after(at(0, 8, 2)), width=2, pc=1),
    Form(0xF000, 0xD000, Rule.LITERAL, _N, number=_after(at(0, 8, 4)), width=4, pc=4),
    _access(0xF000, 0x1000, _STORE, Rule.STORE, NONE, _N, at(0, 4, 4), _M, 4),
    _access(0xF000, 0x5000, _LOAD, Rule.LOAD, _N, _M, at(0, 4, 4), NONE, 4),
    _access(
        0xFE00,
        0x8000,
        _STORE,
        Rule.STORE,
        NONE,
        _M,
        lambda w: (w & 15) << bits(w, 8, 1),
        0,
        lambda w: 1 + bits(w, 8, 1),
    ),
    _access(
        0xFE00, 0x8400, _LOAD, Rule.LOAD, 0, _M, lambda w: (w & 15) << bits(w, 8, 1), NONE, lambda w: 1 + bits(w, 8, 1)
    ),
    *(
        form
        for size in range(3)
        for form in (
            _access(0xF00B, 0x2000 | size, _STORE, Rule.STORE, NONE, _N, 0, _M, _size),
            _access(0xF00B, 0x6000 | size, _LOAD, Rule.LOAD, _N, _M, 0, NONE, _size),
            _access(0xF00F, 0x0004 | size, _STORE, Rule.LOAD, NONE, _N, 0, 0, _size),
            _access(0xF00F, 0x000C | size, _LOAD, Rule.LOAD, _N, _M, 0, 0, _size),
        )
    ),
)
_MNEMONICS = Mnemonics(
    SYSTEM="trapa|tas.b|synco|mov(li|co).l",
    STACK="(lds|sts).l",
    FLOAT="f.*",
    SELECT="movt",
    MOVE="mov.*|lds|st[sc]",
    ADD="add.?|dt",
    SUBTRACT="sub.?",
    MULTIPLY="d?mul.*|mac.*",
    DIVIDE="div.*",
    AND="and.*",
    OR="or.*",
    XOR="xor.*",
    NEGATE="neg.?|not",
    SHIFT_LEFT="sh[la][ld].*",
    SHIFT_RIGHT="sh[la]r.*",
    ROTATE="rot.*",
    EXTEND="ext.*",
    BITS="swap.*|xtrct",
    COMPARE="cmp.*|tst.*",
)
_PROCESSOR = Processor(_name, _FORMS, Registers(_SP, range(8)), has_delay_slot=_has_delay_slot)
