"""x86 and x86-64 instructions, decoded by iced-x86 and then handled as whole columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from itertools import chain

import iced_x86 as iced
import numpy as np
from iced_x86 import OpKind, Register
from numpy.typing import NDArray

from kinsift._util.arrays import integers
from kinsift.programs.description import Operation
from kinsift.programs.native.code import FIELD_LIMIT, ON_STACK, Code, Flow, Frame, Writes
from kinsift.programs.native.image import Image
from kinsift.programs.native.operations import Mnemonics
from kinsift.programs.native.x86_decoding import decode
from kinsift.programs.tokens import mix, name_hash

_SEGMENT_SHIFT, _FS = 5, 5  # three bits of `flags` number the segment prefix
_FIELD_LIMIT = 512
_PUSHED = -(1 << 24)  # an offset that no stack slot has
_STORED_WITHIN = 12  # instructions

_SAME_AS = {"movsxd": "movsx", "cdqe": "cwde", "cqo": "cdq", "endbr64": "endbr32", "jrcxz": "jecxz", "sal": "shl"}
_SAME_AS |= {"stosq": "stosd", "movsq": "movsd", "pushfq": "pushfd", "popfq": "popfd", "reservednop": "nop"}
_FLOWS = {
    Flow.NOP: "nop",
    Flow.SETUP: "endbr32",
    Flow.CALL: "call",
    Flow.JUMP: "jmp",
    Flow.BRANCH: r"j.*|loop.*",
    Flow.RETURN: "ret|ud2|hlt",
    Flow.TRAP: "int3",
    Flow.JUNK: r"invalid|in|out|(in|out)s[bwd]|arpl|bound|aa[adms]|da[as]|l[de]s|salc|into|int1|iret.?|retf|cli|sti",
}
_MNEMONICS = Mnemonics(
    STACK="push|pop|enter|leave",
    MOVE="mov|xchg|v?mov([dq]|dq[au].*|[aulh]p[sd]|s[sd])",
    ADD="ad[dc]|inc|dec|lea",
    SUBTRACT="sub|sbb",
    MULTIPLY="i?mulx?",
    DIVIDE="i?div",
    AND="andn?|test",
    OR="or",
    XOR="xor",
    NEGATE="neg|not",
    SHIFT_LEFT="shl[dx]?",
    SHIFT_RIGHT="s[ha]r[dx]?",
    ROTATE="r[oc][lr]x?",
    EXTEND="mov[sz]x|cwde?|cdq|cbw",
    BITS="bswap|bs[fr]|bt[crs]?|[lt]zcnt|popcnt|movbe",
    COMPARE="cmp",
    SELECT="set.*|cmov.*",
    SYSTEM="syscall|sysenter|int|cmpxchg.*|xadd|.fence",
    FLOAT="[fvp].*|cvt.*|.*[sp][sd]",
)
_NONE, _REGISTER, _VECTOR, _IMMEDIATE, _ADDRESS, _BRANCH, _STACK, _GLOBAL, _FIELD, _INDEXED, _THREAD = range(11)
_MOV, _MOVSX, _LEA, _ADD, _PUSH, _POP, _ENTER, _LEAVE = map(
    name_hash, ("mov", "movsx", "lea", "add", "push", "pop", "enter", "leave")
)

_INC, _DEC, _TEST = map(name_hash, ("inc", "dec", "test"))

_KINDS = np.full(256, _INDEXED, np.uint8)
_KINDS[OpKind.REGISTER] = _NONE
_KINDS[OpKind.NEAR_BRANCH16 : OpKind.FAR_BRANCH32 + 1] = _BRANCH
_KINDS[OpKind.IMMEDIATE8 : OpKind.IMMEDIATE32TO64 + 1] = _IMMEDIATE
_KINDS[OpKind.MEMORY] = _FIELD
_REGISTER_KINDS = np.full(256, _VECTOR, np.uint8)
_REGISTER_KINDS[: Register.XMM0] = _REGISTER
_REGISTER_KINDS[Register.NONE] = _NONE
# 1 to 16 for the general registers, the same for eax and rax.
_NUMBERS = np.zeros(256, np.uint8)
_NUMBERS[Register.EAX : Register.R15 + 1] = np.tile(np.arange(1, 17), 2)
_ANY_WIDTH_NUMBERS = _NUMBERS.copy()
_ANY_WIDTH_NUMBERS[Register.AX : Register.R15W + 1] = np.arange(1, 17)
_ANY_WIDTH_NUMBERS[Register.AL : Register.BL + 1] = np.arange(1, 5)
_SP, _BP = _NUMBERS[Register.ESP], _NUMBERS[Register.EBP]
# What a move does, by the kinds of its destination and its source.
_MOVES = np.full((_THREAD + 1, _THREAD + 1), Operation.MOVE, np.uint8)
_MOVES[:, _IMMEDIATE], _MOVES[:, _ADDRESS], _MOVES[:, _GLOBAL:] = Operation.CONSTANT, Operation.ADDRESS, Operation.LOAD
_MOVES[_GLOBAL:] = Operation.STORE
_MOVES[_STACK], _MOVES[:, _STACK] = Operation.STACK, Operation.STACK


def sweep(image: Image, pieces: Sequence[Sequence[int]]) -> Code:
    batches = decode(image.word * 8, *image.joined(integers(chain.from_iterable(pieces)).reshape(-1, 2)))
    return Code.join(_Batch(image, states).code() for states in batches)


@cache
def _mnemonics() -> dict[int, str]:
    return {number: name.lower() for name, number in vars(iced.Mnemonic).items() if isinstance(number, int)}


@cache
def _describe(code: int) -> tuple[int, int, int, int]:
    """The opcode hash, the flow, the operation and the bytes accessed of one of iced's instruction forms."""
    form = iced.OpCodeInfo(code)  # type: ignore[arg-type]
    width = min(max(iced.MemorySizeExt.size(form.memory_size), 1), 64)
    return *_describe_mnemonic(_mnemonics()[form.mnemonic]), width


@cache
def _describe_mnemonic(name: str) -> tuple[int, int, int]:
    name = _SAME_AS.get(name, name)
    flow = next((flow for flow, names in _FLOWS.items() if re.fullmatch(names, name)), Flow.PLAIN)
    return name_hash(name), flow, _MNEMONICS.operation(name)


def _looked_up(table: NDArray[np.uint8], keys: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """`table[keys]`, without widening each key to eight bytes."""
    return np.frombuffer(np.ascontiguousarray(keys).tobytes().translate(table.data), np.uint8).reshape(keys.shape)


def _by_operand(field: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """`field.T`, with each instruction's four bytes fetched at once."""
    words = field.view("<u4")[:, 0].copy()
    return np.array([(words >> 8 * operand).astype(np.uint8) for operand in range(4)])


class _Batch:
    def __init__(self, image: Image, states: NDArray) -> None:
        self.image, self.states = image, states
        forms = states["code"].astype(np.intp)
        present = np.flatnonzero(np.bincount(forms))
        described = np.zeros((4, present[-1] + 1), np.uint32)
        described[:, present] = np.transpose([_describe(form) for form in present.tolist()])
        self.forms, self.opcode, self.flow = forms, described[0].take(forms), described[1].take(forms).astype(np.uint8)
        self.operation, self.widths = described[2].astype(np.uint8).take(forms), described[3].astype(np.uint8)
        self.value = np.zeros(len(states), np.int64)
        self.offset, self.width = np.zeros(len(states), np.int32), np.zeros(len(states), np.uint8)
        kinds, registers = _by_operand(states["kinds"]), _by_operand(states["registers"])
        self.kinds = _looked_up(_KINDS, kinds) | _looked_up(_REGISTER_KINDS, registers)
        self.first, self.second = _looked_up(_NUMBERS, registers[:2])
        self.base = _looked_up(_NUMBERS, states["base"])
        self.displacement = states["displacement"].astype(np.int32)
        self.target = np.full(len(states), -1, np.int32)
        self.is_lea = self.opcode == _LEA
        writers = np.flatnonzero(((self.opcode == _MOV) | (self.opcode == _MOVSX) | self.is_lea) & (self.first > 0))
        self.writes = Writes(writers, self.first[writers])
        self.got_setups = self._got_setups()

    def code(self) -> Code:
        self._mark_filler()
        field = self._memory_operands()
        constant = self._immediates()
        self._transfers()
        self._operations()
        # Position-independent code takes an address with lea where other code uses mov.
        takes_address = np.flatnonzero(self.is_lea & (self.kinds[1] == _GLOBAL))
        self.opcode[takes_address], self.kinds[1, takes_address] = _MOV, _ADDRESS
        kinds = self.kinds.astype(np.uint32)
        shape = mix(self.opcode, kinds[0] | kinds[1] << 4 | kinds[2] << 8 | kinds[3] << 12 | field << 16)
        length = self.states["length"].copy()
        address = (self.states["next_ip"] - length).astype(np.int32)
        neutral = (self.operation, self.value, self.offset, self.width)
        return Code(address, length, self.flow, self._frame(), self.target, self.opcode, shape, constant, *neutral)

    def _operations(self) -> None:
        """One mnemonic does here what several do elsewhere, so the operands decide."""
        operation, (first, second) = self.operation, self.kinds[:2]
        moves = np.flatnonzero((operation == Operation.MOVE) | (operation == Operation.EXTEND) & (second > _VECTOR))
        operation[moves] = _MOVES.take(first.take(moves) * len(_MOVES) + second.take(moves))
        pushes = np.flatnonzero((self.opcode == _PUSH) & (first > _VECTOR))
        operation[pushes] = _MOVES[_REGISTER, first[pushes]]

        same = np.flatnonzero((self.first == self.second) & (self.first > 0))
        operation[same[operation[same] == Operation.XOR]] = Operation.CONSTANT
        operation[same[self.opcode[same] == _TEST]] = Operation.COMPARE
        self.value[np.flatnonzero(self.opcode == _INC)] = 1
        self.value[np.flatnonzero(self.opcode == _DEC)] = -1
        subtracts = np.flatnonzero((operation == Operation.SUBTRACT) & (second == _IMMEDIATE))
        operation[subtracts], self.value[subtracts] = Operation.ADD, -self.value[subtracts]

        sums = np.flatnonzero(self.is_lea)
        is_address, is_slot = self.target[sums] >= 0, second[sums] == _STACK
        self.value[sums] = np.where(is_address | is_slot, 0, self.displacement[sums])
        operation[sums[is_address]], operation[sums[is_slot]] = Operation.ADDRESS, Operation.STACK
        frames = np.flatnonzero(self.first == _SP)
        operation[frames], self.value[frames] = Operation.STACK, 0
        operation[self.got_setups], self.value[self.got_setups] = Operation.PART, 0

        # Pushes in a row fill the stack downwards. Where it stands plays no part.
        pushes = pushes[first[pushes] == _IMMEDIATE]
        self.offset[pushes], self.width[pushes] = _PUSHED - self.image.word * pushes, ON_STACK | self.image.word
        self._stored_constants()

    def _stored_constants(self) -> None:
        """A constant that is too wide or too narrow to be stored at once goes to the stack through a register."""
        rows = np.flatnonzero((self.width > ON_STACK) & (self.kinds[1] == _REGISTER))
        setter = self.writes.before(rows, _ANY_WIDTH_NUMBERS[self.states["registers"][rows, 1]])
        is_near = (self.operation[setter] == Operation.CONSTANT) & (rows - setter < _STORED_WITHIN)
        rows, setter = rows[is_near], setter[is_near]
        transfers = np.flatnonzero(self.flow >= Flow.CALL)
        is_straight = transfers.searchsorted(rows) == transfers.searchsorted(setter)
        rows, setter = rows[is_straight], setter[is_straight]
        self.value[rows] = self.value[setter]
        self.operation[setter], self.value[setter] = Operation.PART, 0

    def _got_setups(self) -> NDArray[np.int64]:
        """32-bit code gets its own address from a call, and adds its distance from the GOT."""
        if self.image.global_pointer is None:
            return np.empty(0, np.int64)
        rows = np.flatnonzero((self.opcode == _ADD) & (self.kinds[1] == _IMMEDIATE))
        states = self.states.take(rows)
        # After a call of the next instruction, a pop of one byte comes between.
        distance = self.image.global_pointer - (states["next_ip"] - states["length"] + states["immediate"])
        return rows[(distance == 0) | (distance == -1)]

    def _from_got(self, rows: NDArray) -> NDArray[np.bool_]:
        """Whether each row's base is the register that was last given the GOT's address."""
        last = self.got_setups.searchsorted(rows)
        return np.r_[255, self.first[self.got_setups]][last] == self.base[rows]

    def _slots_and_fields(self, rows: NDArray, kind: NDArray) -> None:
        displacement, width = self.displacement[rows], self.widths[self.forms[rows]]
        is_field = (kind == _FIELD) | (kind == _INDEXED) & (self.target[rows] < 0)
        is_field &= (displacement > 0) & (displacement < FIELD_LIMIT) & ~self.is_lea[rows]
        if len(self.got_setups):
            is_field &= ~self._from_got(rows)
        is_stored = (kind == _STACK) & (self.kinds[0, rows] == _STACK) & (self.opcode[rows] == _MOV)
        self.offset[rows] = displacement
        self.width[rows] = width * (is_field & (self.flow[rows] != Flow.SWITCH)) + (ON_STACK | width) * is_stored

    def _frame(self) -> NDArray[np.uint8]:
        frame = np.zeros(len(self.states), np.uint8)
        frame[(self.base == _BP) | (self.opcode == _LEAVE)] = Frame.USES
        frame[(self.first == _BP) & (self.opcode != _POP) | (self.opcode == _ENTER)] = Frame.OPENS
        # A function may have its frame set up by a call to a helper.
        frame[self.flow == Flow.CALL] = Frame.OPENS
        pushes = np.flatnonzero((self.opcode == _PUSH) & (self.first == _BP))
        frame[pushes] = Frame.PROLOGUE
        return frame

    def _mark_filler(self) -> None:
        states = self.states
        bare = (self.displacement == 0) & (states["index"] == Register.NONE)
        zeros = bare & (self.forms == iced.Code.ADD_RM8_R8) & (self.base == 1)
        self.flow[zeros] = Flow.ZEROS
        if self.image.word == 4:
            self.flow[bare & self.is_lea & (self.base == self.first)] = Flow.NOP
            self.flow[(self.opcode == _MOV) & (self.first == self.second) & (self.first > 0)] = Flow.NOP

    def _memory_operands(self) -> NDArray[np.uint32]:
        """Sort memory operands into kinds and find their targets. Returns the small field offsets."""
        image = self.image
        is_memory = self.kinds == _FIELD
        rows = np.flatnonzero(is_memory.any(axis=0))
        states = self.states.take(rows)
        base, displacement = self.base[rows], self.displacement[rows]
        indexed, relative = states["index"] != Register.NONE, states["base"] == Register.RIP
        wide = states["displacement_size"] >= 3

        target = np.full(len(rows), -1) if image.movable else np.where(wide, image.offsets(displacement), -1)
        if image.global_pointer is not None:
            from_got = image.global_pointer + displacement.astype(np.int64)
            in_frame = (base == _SP) | (displacement >= 0) & (displacement < 12)
            possible = wide & ~in_frame & (from_got >= 0) & (from_got < image.span) & (target < 0)
            # The GOT's address may also have been copied or reloaded, but then the offset would be an odd field.
            likely = self._from_got(rows) | (base != _BP) & (np.abs(displacement) >= 4096) | (displacement < -4096)
            target = np.where(possible & likely & (base > 0), from_got, target)
        target = np.where(relative & (displacement >= 0), displacement, target)

        framed = np.flatnonzero(base == _BP)
        setter = self.writes.before(rows[framed], base[framed])
        on_stack = base == _SP
        from_sp = (self.second[setter] == _SP) | self.is_lea[setter] & (self.base[setter] == _SP)
        on_stack[framed] = from_sp | (setter == rows[framed])

        kind = np.full(len(rows), _FIELD, np.uint8)
        kind[base == 0] = _GLOBAL
        kind[indexed] = _INDEXED
        kind[on_stack] = _STACK
        thread = states["flags"] >> _SEGMENT_SHIFT & 7 >= _FS
        kind[thread], target[thread] = _THREAD, -1
        spread = np.zeros(len(self.states), np.uint8)
        spread[rows] = kind
        self.kinds ^= is_memory * (spread ^ _FIELD)  # np.where(is_memory, spread, kinds), but quicker

        self.target[rows] = target
        accesses = (self.flow[rows] == Flow.PLAIN) & ~self.is_lea[rows]
        self.flow[rows[accesses]] = Flow.ACCESS
        self._tables(rows[indexed & (states["scale"] >= 2) & ~on_stack & ~self.is_lea[rows]])

        self._slots_and_fields(rows, kind)

        # Counted in pointers, a field has the same offset in 32- and 64-bit builds.
        small = (kind == _FIELD) & (displacement > 0) & (displacement < _FIELD_LIMIT * image.word // 8)
        field = np.zeros(len(self.states), np.uint32)
        offset = displacement[small]
        field[rows[small]] = np.where(offset % image.word == 0, offset // image.word, _FIELD_LIMIT + offset)
        return field

    def _tables(self, rows: NDArray) -> None:
        """An array of words is at the displacement, added to whatever address the base register was given."""
        setter = self.writes.before(rows, self.base[rows])
        origin = np.where(self.is_lea[setter], self.target[setter], -1)
        self.target[rows] = np.where(origin >= 0, origin + self.displacement[rows], self.target[rows])
        self.flow[rows[self.flow[rows] == Flow.ACCESS]] = Flow.TABLE
        self.flow[rows[self.flow[rows] == Flow.JUMP]] = Flow.SWITCH

    def _immediates(self) -> NDArray[np.int32]:
        is_immediate = self.kinds == _IMMEDIATE
        rows = np.flatnonzero(is_immediate.any(axis=0))
        states = self.states.take(rows)
        kind = states["kinds"][np.arange(len(rows)), is_immediate[:, rows].argmax(axis=0)]
        value = states["immediate"].copy()
        extended = (kind >= OpKind.IMMEDIATE8TO16) & (kind <= OpKind.IMMEDIATE8TO64)
        value[extended] = value[extended].astype(np.int8)
        high = np.where(kind == OpKind.IMMEDIATE64, states["displacement"], 0)
        if not self.image.movable:
            offset = self.image.offsets(high << 32 | value.view(np.uint32))
            is_address = (offset > 0) & ~extended & (kind >= OpKind.IMMEDIATE32) & (self.flow[rows] <= Flow.TABLE)
            taking = rows[is_address]
            self.target[taking], self.flow[taking] = offset[is_address], Flow.PLAIN
            self.kinds[:, taking] = np.where(is_immediate[:, taking], _ADDRESS, self.kinds[:, taking])
            value[is_address], high[is_address] = 0, 0
        self.value[rows] = np.where(kind == OpKind.IMMEDIATE64, high << 32 | value.view(np.uint32), value)
        constant = np.zeros(len(self.states), np.int32)
        # Frame sizes say more of the compiler than of the program.
        constant[rows] = np.where(self.first[rows] == _SP, 0, value ^ high.astype(np.int32))
        return constant

    def _transfers(self) -> None:
        rows = np.flatnonzero((self.flow >= Flow.CALL) & (self.flow <= Flow.JUMP))
        direct = self.kinds[0, rows] == _BRANCH
        near = rows[direct]
        self.target[near] = np.maximum(self.displacement[near], -1)
        far = self.states["kinds"][near, 0] >= OpKind.FAR_BRANCH16
        self.flow[near[far]], self.target[near[far]] = Flow.JUNK, -1
        reads_own_address = (self.flow[near] == Flow.CALL) & (self.target[near] == self.states["next_ip"][near])
        self.flow[near[reads_own_address]], self.target[near[reads_own_address]] = Flow.PLAIN, -1

        rows = rows[~direct]
        self.flow[rows] += 1  # the indirect kind follows the direct one
        rows = rows[self.first[rows] > 0]
        setter = self.writes.before(rows, self.first[rows])
        # Look through one copy between registers.
        setter = self.writes.before(setter, np.where(self.kinds[1, setter] == _REGISTER, self.second[setter], 0))
        loaded = self.flow[setter] == Flow.ACCESS
        self.target[rows[loaded]] = self.target[setter[loaded]]

        jumps = rows[self.flow[rows] == Flow.JUMP_INDIRECT]
        for distance in (4, 3, 2, 1):
            before = np.maximum(jumps - distance, 0)
            found = (self.flow[before] == Flow.TABLE) & (self.target[before] >= 0)
            self.flow[jumps[found]], self.target[jumps[found]] = Flow.SWITCH, self.target[before[found]]
        # Adding before jumping means a table of offsets, even if it was not found.
        unresolved = jumps[(self.flow[jumps] != Flow.SWITCH) & (self.opcode[jumps - 1] == _ADD)]
        unresolved = unresolved[self.first[unresolved - 1] == self.first[unresolved]]
        self.flow[unresolved], self.target[unresolved] = Flow.SWITCH, -1
