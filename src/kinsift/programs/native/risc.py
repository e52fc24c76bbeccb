"""What the decoders of every processor but x86 share.

Capstone names each distinct instruction word once. Control flow comes from bit fields, a column at a time.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, integers, pairs
from kinsift.programs.description import Operation
from kinsift.programs.native.code import Code, Flow, Frame
from kinsift.programs.native.forms import Form, Operands, Registers
from kinsift.programs.native.image import Image
from kinsift.programs.native.operations import Mnemonics
from kinsift.programs.native.values import Columns, fold_values
from kinsift.programs.tokens import name_hash

_BLOCK = 1 << 22
_INVALID = ".byte"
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
    delayed: bool = False  # the instruction after a jump runs before the jump takes effect


@dataclass
class Words:
    """Instructions being worked out."""

    address: NDArray[np.int64]
    word: NDArray[np.int64]

    def __post_init__(self) -> None:
        self.flow = np.zeros(len(self.word), np.uint8)
        self.frame = np.zeros(len(self.word), np.uint8)
        self.target = np.full(len(self.word), -1)
        self.constant = np.zeros(len(self.word), np.int64)
        self.plain = self.word.copy()  # without the bits that make no difference to its name and shape

    def where(self, mask: int, *values: int) -> NDArray[np.int64]:
        masked = self.word & mask
        return np.flatnonzero(masked == values[0] if len(values) == 1 else np.isin(masked, values))

    def mark(self, rows: NDArray, flow: int | NDArray, target: NDArray | None = None, operand: int = 0) -> None:
        """`operand` masks the bits that hold the target."""
        self.flow[rows] = flow
        if target is not None:
            self.target[rows] = target
        self.plain[rows] &= ~operand

    def code(self, image: Image, processor: Processor, length: NDArray | int = 4) -> Code:
        forms = distinct(self.plain)
        opcode, shape, operation = processor.name(forms)[:, np.searchsorted(forms, self.plain)]
        blanks = (np.zeros(len(self.word), kind) for kind in (np.int64, np.int32, np.uint8))
        neutral = Columns(self.address, self.flow, self.target, operation.astype(np.uint8), *blanks)
        slots = self._delay_slots() if processor.delayed else integers()
        fold_values(image, neutral, Operands(processor.forms, self.word), processor.registers, slots)
        # A jump takes effect after its delay slot, so the slot stands for it.
        for column in (self.flow, self.target, neutral.operation, neutral.value, neutral.offset, neutral.width):
            column[slots - 1], column[slots] = column[slots], column[slots - 1]
        empty = slots[self.flow[slots - 1] == Flow.NOP] - 1
        self.flow[empty], neutral.operation[empty] = Flow.PLAIN, Operation.PART
        self.flow[(opcode == name_hash(_INVALID)) & (self.flow < Flow.CALL)] = Flow.JUNK
        # Linkers turn a call of a missing weak function into a call of the next instruction.
        idle = (self.flow == Flow.CALL) & (self.target == self.address + length)
        self.flow[idle], self.target[idle] = Flow.PLAIN, -1
        # A call overwrites the return address, so the function must have saved it.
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

    def _delay_slots(self) -> NDArray[np.int64]:
        rows = np.flatnonzero(self.flow[:-1] >= Flow.CALL) + 1
        return rows[self.flow[rows] < Flow.CALL]


def name_slots(architecture: int, mode: int, slots: bytes, mnemonics: Mnemonics, stride: int = 4) -> NDArray[np.uint32]:
    """Opcode hash, shape hash and operation of the instruction that begins each `stride` bytes."""
    decoder = capstone.Cs(architecture, mode)
    decoder.skipdata = True
    lines = [_INVALID] * (len(slots) // stride)
    # In parts, as capstone holds a record of 240 bytes for every instruction until a call is over.
    for start in range(0, len(slots), stride << 14):
        for address, _, mnemonic, operands in decoder.disasm_lite(slots[start : start + (stride << 14)], start):
            if not address % stride:
                lines[address // stride] = f"{mnemonic.removesuffix('.w')} {operands}"
    text = "\n".join(lines)
    for pattern, kind in _OPERAND_RULES:
        text = pattern.sub(kind, text)
    shapes = text.split("\n") if lines else []
    index = {shape: number for number, shape in enumerate(dict.fromkeys(shapes))}
    names = [shape.partition(" ")[0] for shape in index]
    known = {name: (name_hash(name), mnemonics.operation(name)) for name in set(names)}
    rows = [(known[name][0], name_hash(shape), known[name][1]) for name, shape in zip(names, index, strict=True)]
    return np.array(rows, np.uint32).reshape(-1, 3).T[:, integers(map(index.__getitem__, shapes))]
