"""Constants and addresses that a processor assembles from several instructions, folded as a compiler folds them.

Nothing is run: each instruction is tied to the one that wrote its operand, and known values pass along those ties.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import find, integers, look_up, within
from kinsift.programs.description import Operation
from kinsift.programs.native.code import FIELD_LIMIT, ON_STACK, Flow
from kinsift.programs.native.forms import NONE, Operands, Registers, Rule, signed
from kinsift.programs.native.image import Image
from kinsift.programs.native.reaching import Reaching

_LONGEST_CHAIN = 8
_LONGEST_DISPATCH = 4  # instructions from the load of a table's entry to the jump
_BESIDE = 64  # bytes from an instruction, within which data is a literal
_FAR = -0x4000
_LOWEST_ADDRESS = 0x1000  # below it, a number in a program at address 0 is just a number

# What is known of a register.
_UNKNOWN, _NUMBER, _ADDRESS, _INDEXED, _IN_FRAME = range(5)  # indexed: an address plus something unknown


@dataclass
class Columns:
    """The columns of `Code` that are read and filled here."""

    address: NDArray[np.int64]
    flow: NDArray[np.uint8]
    target: NDArray[np.int64]
    frame: NDArray[np.uint8]
    operation: NDArray[np.uint8]
    value: NDArray[np.int64]
    offset: NDArray[np.int32]
    width: NDArray[np.uint8]


def fold_values(image: Image, code: Columns, operands: Operands, registers: Registers, slots: NDArray) -> None:
    """Fill in targets, values, fields and operations. `slots` are the rows of delay slots."""
    folding = _Folding(image, code, operands, registers, slots)
    folding.propagate()
    folding.record_addresses()
    folding.record_constants()
    folding.record_accesses()
    folding.record_transfers()


class _Folding:
    """Three rows past the instructions stand for the stack pointer, the global pointer and an unknown writer (-1)."""

    def __init__(self, image: Image, code: Columns, operands: Operands, registers: Registers, slots: NDArray) -> None:
        self.image, self.code, self.operands, self.registers = image, code, operands, registers
        count = len(code.flow)
        self.base = np.uint64(image.base).astype(np.int64)
        self.import_slots = np.sort(integers(image.slots))
        self.stack_row, self.global_row = count, count + 1
        self.kind = np.zeros(count + 3, np.uint8)
        self.value = np.zeros(count + 3, np.int64)
        self.place = np.full(count + 3, -1)  # from which a row's result was loaded
        self.kind[self.stack_row] = _IN_FRAME
        if image.global_pointer is not None:
            self.kind[self.global_row] = _ADDRESS
            self.value[self.global_row] = self._fitted(np.array([image.global_pointer]) + self.base)[0]
        self.is_absolute = np.zeros(count, bool)
        self._simplify()

        flow, target = code.flow.copy(), code.target.copy()
        flow[slots], target[slots] = flow[slots - 1], target[slots - 1]
        flow[slots - 1] = Flow.PLAIN
        # A reload before a return says nothing of the code after the return.
        reloads = (operands.rule == Rule.LOAD) & (operands.source == registers.stack)
        restores = reloads & ~registers.is_volatile[operands.destination]
        written = np.where(restores, NONE, operands.destination)
        self.reaching = Reaching(code.address, flow, target, code.frame, written, registers)
        self.first, self.second = self._writers(operands.source), self._writers(operands.second)
        self.is_part = np.r_[operands.upper, False, False, False]
        self.block = np.r_[self.reaching.block, -1, -1, -1]

    def _simplify(self) -> None:
        operands, code = self.operands, self.code
        overridden = np.flatnonzero(operands.operation >= 0)
        code.operation[overridden] = operands.operation[overridden]
        relative = np.flatnonzero(operands.pc)
        operands.number[relative] += code.address[relative] + self.base & -operands.pc[relative].astype(np.int64)
        if self.registers.zero is not None:
            from_zero = operands.source == self.registers.zero
            operands.rule[from_zero & (operands.rule >= Rule.ADD) & (operands.rule <= Rule.XOR)] = Rule.SET
            self.is_absolute = from_zero & (operands.rule >= Rule.SUM)
            for column in (operands.destination, operands.source, operands.second):
                column[column == self.registers.zero] = NONE

    def _writers(self, read: NDArray[np.int8]) -> NDArray[np.int64]:
        writers = np.full(len(read), -1)
        fixed = read == self.registers.stack
        writers[fixed] = self.stack_row
        if self.registers.global_pointer is not None and self.image.global_pointer is not None:
            is_global = read == self.registers.global_pointer
            writers[is_global] = self.global_row
            fixed |= is_global
        rows = np.flatnonzero((read >= 0) & ~fixed)
        writers[rows] = self.reaching.writers(rows, read[rows])
        return writers

    def _fitted(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
        return signed(values, 32) if self.image.word == 4 else values

    def _near_image(self, values: NDArray[np.int64]) -> NDArray[np.bool_]:
        """An address's upper half is rounded to the nearest."""
        return (self.image.offsets(values) >= 0) | (self.image.offsets(values - 0x8000) >= 0)

    def _settle(self, rows: NDArray, kinds: NDArray, values: NDArray) -> None:
        """In a program that cannot move, a number that points into it is an address."""
        self.value[rows] = values = self._fitted(values)
        if not self.image.movable:
            points_in = (self.image.offsets(values) >= 0) & (np.abs(values) >= _LOWEST_ADDRESS)
            kinds = np.where((kinds == _NUMBER) & points_in & ~self.is_part[rows], _ADDRESS, kinds)
        self.kind[rows] = kinds
        self.value[rows[kinds == _UNKNOWN]] = 0

    def propagate(self) -> None:
        operands, rule = self.operands, self.operands.rule
        rows = np.flatnonzero(rule == Rule.SET)
        self._settle(rows, np.where(operands.pc[rows], _ADDRESS, _NUMBER), operands.number[rows])
        loads = np.flatnonzero(rule == Rule.LITERAL)
        for width in set(operands.width[loads].tolist()):
            rows = loads[operands.width[loads] == width]
            literals = self.image.gather(self.image.offsets(operands.number[rows]), f"i{width}")
            self._settle(rows, np.full(len(rows), _NUMBER), literals)

        may_be_known = (rule >= Rule.ADD) & (rule <= Rule.LOAD) & (operands.destination >= 0)
        pending = np.flatnonzero(may_be_known & ((rule != Rule.LOAD) | (operands.width == self.image.word)))
        followers = {
            Rule.LOAD: self._load,
            Rule.INSERT: self._compute,
            Rule.SUM: self._sum,
            Rule.DIFFERENCE: self._subtract,
        }
        for step in range(_LONGEST_CHAIN):
            if step == 1 and self.registers.far_loads_are_global:
                far = (rule == Rule.LOAD) & (operands.number < _FAR) & (self.kind[self.first] == _UNKNOWN)
                self.first[far] = self.global_row
            informed = (self.kind > 0) | (self.place >= 0)
            ready = informed[self.first[pending]] | informed[self.second[pending]]
            rows = pending[ready]
            if step and not len(rows):
                break
            rules = np.maximum(rule[rows], Rule.INSERT)  # those up to it are computed together
            for chosen, follow in followers.items():
                if len(some := rows[rules == chosen]):
                    follow(some)
            # One operand of a sum may become known later than the other.
            unfinished = (self.kind[pending] % _INDEXED == 0) & (operands.second[pending] >= 0) & (step < 3)
            pending = pending[~ready | unfinished]

    def _compute(self, rows: NDArray[np.int64]) -> None:
        operands, writer = self.operands, self.first[rows]
        rule, number, known, kind = operands.rule[rows], operands.number[rows], self.value[writer], self.kind[writer]
        kept = ~(0xFFFF << operands.width[rows].astype(np.int64))
        results = [known + number, known | number, known ^ number, known << (number & 63), known & kept | number]
        is_relative = operands.pc[rows] > 0
        is_copy = (rule == Rule.ADD) & (number == 0) & ~is_relative
        self.place[rows[is_copy]] = self.place[writer[is_copy]]
        # Past a label, a number may be a loop's counter.
        straight = self.block[writer] == self.block[rows]
        completes = self.is_part[writer] | is_relative | (rule == Rule.INSERT)
        is_number = (kind == _NUMBER) & (completes | straight)
        is_address = (kind > _NUMBER) & ((rule == Rule.ADD) | completes)
        kind = np.where(is_relative, _ADDRESS, kind) * (is_number | is_address)
        self._settle(rows, kind, np.choose(rule - Rule.ADD, results))

    def _added(self, rows: NDArray[np.int64]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """What is known of source + second + number, where the second may be absent."""
        operands = self.operands
        first, second = self.first[rows], self.second[rows]
        is_indexed = (operands.second[rows] >= 0) & (operands.rule[rows] != Rule.STORE)
        second = np.where(is_indexed, second, -1)
        swapped = self.kind[second] > self.kind[first]
        main, other = np.where(swapped, second, first), np.where(swapped, first, second)
        kind = self.kind[main]
        is_exact = (self.kind[other] == _NUMBER) & ((self.block[other] == self.block[rows]) | (kind == _ADDRESS))
        is_exact &= self.value[other] != 0  # a zero starts a loop's index
        value = self._fitted(self.value[main] + np.where(is_exact, self.value[other], 0) + operands.number[rows])
        is_number = kind == _NUMBER
        kind[is_number & (operands.pc[rows] > 0)] = _ADDRESS
        if not self.image.movable:
            kind[is_number & self.is_part[main] & self._near_image(value)] = _ADDRESS
        is_absolute = self.is_absolute[rows] & (kind == _UNKNOWN)
        if is_absolute.any():
            may_point = (operands.pc[rows] > 0) | (not self.image.movable)
            kind[is_absolute & may_point & (self.image.offsets(value) >= 0)] = _ADDRESS
        is_vague = is_indexed & ~is_exact
        kind[is_vague] = np.where((kind[is_vague] == _ADDRESS) | (kind[is_vague] == _INDEXED), _INDEXED, _UNKNOWN)
        return kind, value

    def _sum(self, rows: NDArray[np.int64]) -> None:
        kind, total = self._added(rows)
        self.value[rows] = total * (kind != _UNKNOWN)
        is_straight = self.block[self.first[rows]] == self.block[self.second[rows]]
        self.kind[rows] = np.where((kind == _NUMBER) & ~is_straight, _UNKNOWN, kind)

    def _subtract(self, rows: NDArray[np.int64]) -> None:
        rows = rows[(self.kind[self.first[rows]] == _ADDRESS) & (self.kind[self.second[rows]] == _NUMBER)]
        self.kind[rows] = _ADDRESS
        self.value[rows] = self._fitted(self.value[self.first[rows]] - self.value[self.second[rows]])

    def _load(self, rows: NDArray[np.int64]) -> None:
        """Only what the GOT and the code hold is known: any other data may have changed."""
        image = self.image
        rows = rows[self.first[rows] != self.stack_row]
        kind, address = self._added(rows)
        rows, places = rows[kind == _ADDRESS], image.offsets(address[kind == _ADDRESS])
        self.place[rows] = places
        is_literal = (places >= 0) & (np.abs(places - self.code.address[rows]) < _BESIDE) & image.is_code(places)
        if is_literal.any():
            literals = image.gather(places[is_literal], f"i{image.word}")
            self._settle(rows[is_literal], np.full(len(literals), _NUMBER), literals)
        in_got = within(image.got, places) & ~is_literal
        rows, places = rows[in_got], places[in_got]
        pointed = look_up(image.pointers, places)
        stored = np.where(pointed >= 0, pointed + self.base, image.gather(places, f"i{image.word}"))
        is_import = find(self.import_slots, places) >= 0
        self.value[rows] = self._fitted(stored)
        self.kind[rows] = np.where(is_import | (stored == 0) & (pointed < 0) & (image.word == 8), _UNKNOWN, _ADDRESS)
        self.code.operation[rows] = Operation.ADDRESS
        # On MIPS, an entry that is a multiple of 64 KiB is a page, which awaits its offset.
        self.is_part[rows] = (stored & 0xFFFF == 0) & ~is_import

    def record_addresses(self) -> None:
        code, operands = self.code, self.operands
        count = len(code.flow)
        kind, is_plain = self.kind[:count], code.flow < Flow.NOP
        code.target[is_plain] = -1
        is_copy = (operands.rule == Rule.ADD) & (operands.number == 0) & ~self.is_part[self.first]
        rows = np.flatnonzero((kind == _ADDRESS) & (operands.rule != Rule.LOAD) & ~is_copy & is_plain)
        code.operation[rows] = Operation.ADDRESS
        code.operation[self._anchors(is_copy)] = Operation.PART
        rows = rows[~self.is_part[rows]]
        code.target[rows] = self.image.offsets(self.value[rows])
        code.flow[rows[code.flow[rows] == Flow.ACCESS]] = Flow.PLAIN
        code.operation[is_copy & (code.operation != Operation.EXTEND)] = Operation.MOVE
        code.operation[operands.destination == self.registers.stack] = Operation.STACK
        code.operation[(kind == _IN_FRAME) & ~is_copy] = Operation.STACK
        if self.registers.global_pointer is not None and self.image.global_pointer is not None:
            sets_global_pointer = operands.destination == self.registers.global_pointer
            self.is_part[:count] |= sets_global_pointer
            kind[sets_global_pointer] = _UNKNOWN
        if self.registers.callee is not None:
            self.is_part[:count] |= (operands.destination == self.registers.callee) & (kind == _ADDRESS)
        code.target[self.is_part[:count] & is_plain & (operands.rule != Rule.LOAD)] = -1

    def _anchors(self, is_copy: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Addresses that only serve to reach others: compilers pool data, and count from the start of the pool."""
        operands = self.operands
        is_step = (operands.rule == Rule.ADD) & ~is_copy & (self.first < self.stack_row)
        is_read_as_it_is = np.zeros(len(self.kind), bool)
        is_read_as_it_is[self.first[~is_step]] = is_read_as_it_is[self.second] = True
        steps = np.flatnonzero(is_step & (self.kind[self.first] == _ADDRESS) & ~is_read_as_it_is[self.first])
        # One that stays in a register that calls may change could be an argument.
        is_overwritten = operands.destination[steps] == operands.source[steps]
        return self.first[steps[is_overwritten | self.registers.is_preserved[operands.source[steps]]]]

    def record_constants(self) -> None:
        """A constant belongs to the instruction that uses it, as it would on a processor with wide immediates."""
        code, operands = self.code, self.operands
        count = len(code.flow)
        rule, kind = operands.rule, self.kind[:count]
        has_immediate = (rule < Rule.SUM) & (kind == _UNKNOWN) & ~self.is_part[:count] & (operands.pc == 0)
        has_immediate &= code.operation != Operation.STACK
        code.value[:] = np.where(kind == _NUMBER, self.value[:count], operands.number * has_immediate)
        code.operation[kind == _NUMBER] = Operation.CONSTANT

        is_used, is_completed = np.zeros((2, count + 3), bool)
        is_arithmetic = (rule >= Rule.ADD) & (rule <= Rule.INSERT)
        is_copy = (rule == Rule.ADD) & (operands.number == 0)
        is_completed[self.first[is_arithmetic & ~is_copy & (kind > _UNKNOWN)]] = True
        sums = np.flatnonzero((rule == Rule.SUM) & (kind == _NUMBER))
        is_completed[self.first[sums]] = is_completed[self.second[sums]] = True
        reads_both = (rule == Rule.OTHER) | (rule == Rule.SUM) | (rule == Rule.DIFFERENCE)
        for writers, may_use in ((self.first, reads_both), (self.second, reads_both | (rule == Rule.STORE))):
            rows = np.flatnonzero((self.kind[writers] == _NUMBER) & may_use)
            rows = rows[(self.block[writers[rows]] == self.block[rows]) & (code.value[rows] == 0)]
            is_used[writers[rows]] = True
            rows = rows[kind[rows] == _UNKNOWN]
            code.value[rows] = self.value[writers[rows]]
        # Distances from the pc or the GOT.
        rows = np.flatnonzero(rule >= Rule.SUM)
        rows = rows[(self.kind[self.first[rows]] == _NUMBER) | (self.kind[self.second[rows]] == _NUMBER)]
        rows = rows[self._added(rows)[0] == _ADDRESS]
        is_used[self.first[rows]] = True
        is_used[self.second[rows[rule[rows] != Rule.STORE]]] = True

        is_number = kind == _NUMBER
        stands_alone = is_number & ~is_completed[:count] & ~is_used[:count]
        if not self.image.movable:
            uppers = np.flatnonzero(stands_alone & operands.upper)
            stands_alone[uppers] = ~self._near_image(self.value[uppers])
        is_part = is_number & ~stands_alone | self.is_part[:count] & ~is_number
        code.operation[is_part], code.value[is_part] = Operation.PART, 0
        self._join_halves()
        subtracts = np.flatnonzero((code.operation == Operation.SUBTRACT) & (self.kind[self.second] == _NUMBER))
        subtracts = subtracts[code.value[subtracts] != 0]
        code.operation[subtracts], code.value[subtracts] = Operation.ADD, -code.value[subtracts]

    def _join_halves(self) -> None:
        """One step with a wide constant may take two instructions, one for each half."""
        code, rule = self.code, self.operands.rule
        rows = np.flatnonzero((rule >= Rule.ADD) & (rule <= Rule.XOR) & (code.value != 0))
        rows = rows[(self.block[self.first[rows]] == self.block[rows]) & (self.kind[rows] == _UNKNOWN)]
        earlier = self.first[rows]
        halves = np.sort(np.abs([self.operands.number[earlier], code.value[rows]]), axis=0)
        is_pair = (halves[0] > 0) & (halves[0] <= 0xFFFF) & (halves[1] & 0xFFFF == 0) & (rule[earlier] == rule[rows])
        rows, earlier = rows[is_pair], earlier[is_pair]
        code.value[rows] += self.operands.number[earlier]
        code.operation[earlier], code.value[earlier] = Operation.PART, 0

    def record_accesses(self) -> None:
        code, operands = self.code, self.operands
        rows = np.flatnonzero((operands.rule == Rule.LOAD) | (operands.rule == Rule.STORE))
        kind, address = self._added(rows)
        is_global = ((kind == _ADDRESS) | (kind == _INDEXED)) & (code.flow[rows] < Flow.NOP)
        code.target[rows[is_global]] = self.image.offsets(address[is_global])
        flows = np.where(kind == _INDEXED, Flow.TABLE, Flow.ACCESS)
        is_global &= code.flow[rows] != Flow.SETUP
        code.flow[rows[is_global]] = flows[is_global]

        framed = rows[kind == _IN_FRAME]
        code.operation[framed] = Operation.STACK
        code.offset[framed] = address[kind == _IN_FRAME]
        code.width[framed] = np.where(operands.rule[framed] == Rule.STORE, ON_STACK | operands.width[framed], 0)
        fields = rows[
            (kind == _UNKNOWN)
            & ~self.is_absolute[rows]
            & (operands.number[rows] > 0)
            & (operands.number[rows] < FIELD_LIMIT)
        ]
        code.offset[fields], code.width[fields] = operands.number[fields], np.maximum(operands.width[fields], 1)

    def record_transfers(self) -> None:
        """A jump or call through a register goes through the pointer that was loaded, or to the address in it."""
        code, operands = self.code, self.operands
        is_indirect = (code.flow == Flow.CALL_INDIRECT) | (code.flow == Flow.JUMP_INDIRECT)
        rows = np.flatnonzero((operands.rule == Rule.TRANSFER) & is_indirect)
        writers = self.first[rows]
        loaded = self.place[writers] >= 0
        code.target[rows[loaded]] = self.place[writers[loaded]]
        kind, address = self._added(rows)
        direct = ~loaded & (kind == _ADDRESS)
        code.target[rows[direct]] = self.image.offsets(address[direct])
        code.flow[rows[direct]] -= 1  # the direct kind comes before the indirect one
        # Calling a function is not taking its address.
        writers = writers[loaded | direct]
        for _ in range(3):
            writers = writers[(writers >= 0) & (writers < self.stack_row)]
            code.operation[writers] = Operation.PART
            writers = self.first[writers[(operands.rule[writers] == Rule.ADD) & (operands.number[writers] == 0)]]

        jumps = (code.flow == Flow.JUMP_INDIRECT) | (code.flow == Flow.SWITCH)
        self._record_switches(np.flatnonzero(jumps & (operands.rule == Rule.TRANSFER) & (code.target < 0)))

    def _record_switches(self, jumps: NDArray[np.int64]) -> None:
        """Trace each jump back to a load from a table. What is added to the entry on the way is its origin."""
        code = self.code
        first, second = np.r_[self.first, -1, -1, -1], np.r_[self.second, -1, -1, -1]
        is_table = np.r_[(code.flow == Flow.TABLE) & (code.target >= 0), False, False, False]
        load, ancestors = np.full(len(jumps), -1), np.column_stack([first[jumps], second[jumps]])
        for _ in range(_LONGEST_DISPATCH):
            nearest = np.where(is_table[ancestors], ancestors, -1).max(axis=1)
            load = np.where(load < 0, nearest, load)
            ancestors = np.hstack([first[ancestors], second[ancestors]])
        jumps, load = jumps[load >= 0], load[load >= 0]
        code.flow[jumps], code.target[jumps] = Flow.SWITCH, code.target[load]
        code.value[jumps] = 0
        code.width[jumps] = self.operands.width[load]
        kind, origin = self._added(jumps)
        code.offset[jumps] = np.where(kind == _INDEXED, self.image.offsets(origin), -1)
