"""What the decoders of every processor but x86 share.

Capstone names each distinct instruction word once. Control flow comes from bit fields, a column at a time.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import find, integers, pairs
from kinsift.programs.description import Operation
from kinsift.programs.native.code import ON_STACK, Code, Flow, Frame
from kinsift.programs.native.forms import Form, Operand, Operands, Registers
from kinsift.programs.native.image import Image
from kinsift.programs.native.operations import Mnemonics
from kinsift.programs.native.values import Columns, fold_values
from kinsift.programs.tokens import mix, name_hash

_BLOCK = 1 << 22
_SMALL_FIELD = 512
_MOST_REMEMBERED = 1 << 18
INVALID = ".byte"
_NUMBER = r"#?-?(?:0x[0-9a-f]+|\d[\d.e+-]*)"
# In order: stack slots, small field offsets (kept), other numbers, then registers.
_OPERAND_RULES = [
    (re.compile(rf"\[(?:sp|x29|fp)\b[^]\n]*\]|(?:{_NUMBER})?\(\$(?:sp|fp)\)"), "S"),
    (re.compile(rf"\[pc\b[^]\n]*\]|(?:{_NUMBER})?\(\$gp\)"), "G"),
    (re.compile(r"\{[^}\n]*\}"), "L"),
    (re.compile(rf"(?<![\w#$.-])(?!#?(?:0x[0-9a-f]{{1,2}}|\d)[](]){_NUMBER}"), "I"),
    (re.compile(r"\$f\d+|(?<!\w)[bhsdqv]\d+\b"), "V"),
    (re.compile(r"\$\w+|(?<!\w)(?:[rwx]\d+|[wx]zr|sb|sl|fp|ip|lr)\b"), "R"),
]


def blocks(image: Image, pieces: Sequence[Sequence[int]]) -> Iterator[tuple[int, int]]:
    """Pieces of a region that touch, joined up to a size that bounds the memory."""
    rows = pairs((start, end) for start, end in pieces)
    if len(rows):
        apart = np.flatnonzero(
            (rows[1:, 0] != rows[:-1, 1]) | np.isin(rows[1:, 0], [region.start for region in image.regions])
        )
        for start, end in zip(rows[np.r_[0, apart + 1], 0].tolist(), rows[np.r_[apart, -1], 1].tolist(), strict=True):
            yield from ((first, min(first + _BLOCK, end)) for first in range(start, end, _BLOCK))


@dataclass(frozen=True)
class Processor:
    name: Callable[[NDArray], NDArray]  # gives `name_slots` of distinct words
    forms: Sequence[Form]
    registers: Registers
    has_delay_slot: Callable[[NDArray], NDArray] | None = None  # whether the next one runs before a jump takes effect
    calls_need_frame: bool = True  # a call overwrites the return address, so the function must have saved it


class _Names:
    """The names of the words met so far. Programs for one processor share most of their words."""

    def __init__(self, name: Callable[[NDArray], NDArray]) -> None:
        self.name = name
        self.known = self.nothing = integers(), np.empty((3, 0), np.uint32)

    def of(self, words: NDArray[np.int64]) -> NDArray[np.uint32]:
        wanted, inverse = np.unique(words, return_inverse=True)
        known, names = self.known if len(self.known[0]) < _MOST_REMEMBERED else self.nothing
        fresh = wanted[find(known, wanted) < 0]
        if len(fresh):
            places = known.searchsorted(fresh)
            known, names = np.insert(known, places, fresh), np.insert(names, places, self.name(fresh), axis=1)
            self.known = known, names
        return names.take(known.searchsorted(wanted)[inverse], axis=1)


_remembered = cache(_Names)


class Control(NamedTuple):
    """The flow of the words for which `word & mask == pattern`. A later one overrides an earlier one."""

    mask: int
    pattern: int
    flow: int
    distance: Operand | None = None  # from the instruction to its target
    operand: int = 0  # masks the bits that hold the target


def split_halves(may_open: NDArray[np.bool_], usable: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The halfwords at which instructions begin, and which of those have 32 bits.

    In a row of halfwords that each could open a 32-bit instruction, every second one does.
    """
    place = np.arange(len(usable))
    opens = usable & may_open & np.r_[usable[1:], False][: len(usable)]
    opens &= (place - np.maximum.accumulate(np.where(opens, -1, place))) % 2 == 1
    rows = np.flatnonzero(usable & ~np.r_[False, opens[:-1]][: len(usable)])
    return rows, opens[rows]


def table_size(start: int, width: int, cases: NDArray, bound: int | None) -> int:
    """The bytes of a jump table among the code. It ends before any case that follows it, and at an odd one."""
    ends = start + width * np.arange(1, len(cases) + 1)
    nearest = np.minimum.accumulate(np.where(cases >= start, cases, 2**62))
    is_entry = np.logical_and.accumulate((ends <= nearest) & (cases % 2 == 0))
    return width * int(is_entry[:bound].sum())


@dataclass
class Words:
    """Instructions being worked out."""

    address: NDArray[np.int64]
    word: NDArray[np.int64]

    def __post_init__(self) -> None:
        self.narrow = self.word.astype(np.uint32)  # matching is twice as fast
        self.flow = np.zeros(len(self.word), np.uint8)
        self.frame = np.zeros(len(self.word), np.uint8)
        self.target = np.full(len(self.word), -1)
        self.constant = np.zeros(len(self.word), np.int64)
        self.plain = self.word.copy()  # without the bits that make no difference to its name and shape
        self.slots = integers()  # the rows of delay slots

    def where(self, mask: int, *values: int) -> NDArray[np.int64]:
        masked = self.narrow & mask
        matches = masked == values[0]
        for value in values[1:]:
            matches |= masked == value
        return matches.nonzero()[0]

    def mark(self, rows: NDArray, flow: int | NDArray, target: NDArray | None = None, operand: int = 0) -> None:
        """`operand` masks the bits that hold the target."""
        self.flow[rows] = flow
        if target is not None:
            self.target[rows] = target
        self.plain[rows] &= ~operand

    def mark_all(self, controls: Sequence[Control]) -> None:
        for mask, pattern, flow, distance, operand in controls:
            rows = self.where(mask, pattern)
            target = self.address[rows] + distance(self.word[rows]) if callable(distance) else np.array(-1)
            self.mark(rows, flow, target, operand)

    def folded(
        self, image: Image, processor: Processor, length: NDArray | int = 4, operands: Operands | None = None
    ) -> Code:
        """As `code`, for a processor whose shapes and constants come from the folded values and not from text."""
        operands = operands or Operands(processor.forms, self.word)
        code = self.code(image, processor, length, operands)
        code.flow[(code.flow == Flow.JUNK) & self._in_slot_order(operands.matched)] = Flow.PLAIN  # a newer extension's
        code.opcode = self._in_slot_order(code.opcode)
        is_field = (code.width > 0) & (code.width < ON_STACK) & (code.offset < _SMALL_FIELD) & (code.flow < Flow.NOP)
        code.shape = mix(code.opcode, code.operation | code.offset * is_field << 8)
        high = np.where((code.value < -(2**31)) | (code.value >= 2**32), code.value >> 32, 0)
        code.constant = (code.value ^ high).astype(np.int32)
        return code

    def _in_slot_order(self, column: NDArray) -> NDArray:
        """A jump takes effect after its delay slot, so the slot stands for it."""
        column[self.slots - 1], column[self.slots] = column[self.slots], column[self.slots - 1]
        return column

    def code(
        self, image: Image, processor: Processor, length: NDArray | int = 4, operands: Operands | None = None
    ) -> Code:
        opcode, shape, operation = _remembered(processor.name).of(self.plain)
        blank = Code.blank(len(self.word))
        neutral = Columns(
            self.address,
            self.flow,
            self.target,
            self.frame,
            operation.astype(np.uint8),
            blank.value,
            blank.offset,
            blank.width,
        )
        self.slots = slots = self._delay_slots(processor)
        fold_values(image, neutral, operands or Operands(processor.forms, self.word), processor.registers, slots)
        for column in (self.flow, self.target, neutral.operation, neutral.value, neutral.offset, neutral.width):
            self._in_slot_order(column)
        empty = slots[self.flow[slots - 1] == Flow.NOP] - 1
        self.flow[empty], neutral.operation[empty] = Flow.PLAIN, Operation.PART
        self.flow[(opcode == name_hash(INVALID)) & (self.flow < Flow.CALL)] = Flow.JUNK
        # Linkers turn a call of a missing weak function into a call of the next instruction.
        idle = (self.flow == Flow.CALL) & (self.target == self.address + length)
        self.flow[idle], self.target[idle] = Flow.PLAIN, -1
        if processor.calls_need_frame:
            self.frame[(self.flow == Flow.CALL) | (self.flow == Flow.CALL_INDIRECT)] = Frame.USES
        return Code(
            self.address.astype(np.int32),
            np.broadcast_to(length, self.word.shape).astype(np.uint8),
            self.flow,
            self.frame,
            np.where((self.target >= 0) & (self.target < 2**31), self.target, -1).astype(np.int32),
            opcode,
            shape,
            self.constant.astype(np.int32),
            neutral.operation,
            neutral.value,
            neutral.offset,
            neutral.width,
        )

    def _delay_slots(self, processor: Processor) -> NDArray[np.int64]:
        if processor.has_delay_slot is None:
            return integers()
        rows = np.flatnonzero((self.flow[:-1] >= Flow.CALL) & (self.flow[:-1] < Flow.TRAP))
        rows = rows[processor.has_delay_slot(self.word[rows])] + 1
        return rows[self.flow[rows] < Flow.CALL]


def name_slots(architecture: int, mode: int, slots: bytes, mnemonics: Mnemonics, stride: int = 4) -> NDArray[np.uint32]:
    """Opcode hash, shape hash and operation of the instruction that begins each `stride` bytes."""
    lines = [
        f"{mnemonic.removesuffix('.w')} {operands}" if mnemonic else INVALID
        for mnemonic, operands in _disassemble(architecture, mode, slots, stride)
    ]
    text = "\n".join(lines)
    for pattern, kind in _OPERAND_RULES:
        text = pattern.sub(kind, text)
    return _hashes(text.split("\n") if lines else [], mnemonics)


def name_mnemonics(
    architecture: int, mode: int, slots: bytes, mnemonics: Mnemonics, stride: int = 4
) -> NDArray[np.uint32]:
    """The same, with the mnemonic for a shape."""
    return _hashes([mnemonic or INVALID for mnemonic, _ in _disassemble(architecture, mode, slots, stride)], mnemonics)


def _disassemble(architecture: int, mode: int, slots: bytes, stride: int) -> list[tuple[str, str]]:
    decoder = capstone.Cs(architecture, mode)
    decoder.skipdata = True
    lines = [("", "")] * (len(slots) // stride)
    # In parts, as capstone holds a record of 240 bytes for every instruction until a call is over.
    for start in range(0, len(slots), stride << 14):
        for address, _, mnemonic, operands in decoder.disasm_lite(slots[start : start + (stride << 14)], start):
            if not address % stride:
                lines[address // stride] = mnemonic, operands
    return lines


def _hashes(shapes: list[str], mnemonics: Mnemonics) -> NDArray[np.uint32]:
    index = {shape: number for number, shape in enumerate(dict.fromkeys(shapes))}
    names = [shape.partition(" ")[0] for shape in index]
    known = {name: (name_hash(name), mnemonics.operation(name)) for name in set(names)}
    rows = [(known[name][0], name_hash(shape), known[name][1]) for name, shape in zip(names, index, strict=True)]
    return np.array(rows, np.uint32).reshape(-1, 3).T[:, integers(map(index.__getitem__, shapes))]
