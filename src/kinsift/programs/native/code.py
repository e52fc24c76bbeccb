"""Decoded instructions in columns: what every processor's decoder gives the function finder."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from importlib import import_module

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import look_up, within
from kinsift.programs.description import Operation
from kinsift.programs.native.image import Image
from kinsift.programs.program import MAX_INSTRUCTIONS, check_limit

# The module that has each architecture's `sweep`. It is imported on first use.
DECODERS = {
    "x86": "x86",
    "x86-64": "x86",
    "arm": "arm",
    "arm64": "arm64",
    "m68k": "m68k",
    "mips": "mips",
    "mips64": "mips64",
    "powerpc": "powerpc",
    "powerpc64": "powerpc",
    "riscv32": "riscv",
    "riscv64": "riscv",
    "sh4": "sh4",
    "sparc": "sparc",
    "sparc64": "sparc",
}
_MANY_ROWS = 1 << 23
_TYPES = ("i4", "u1", "u1", "u1", "i4", "u4", "u4", "i4", "u1", "i8", "i4", "u1")  # of the columns of `Code`
FIELD_LIMIT = 1 << 15
ON_STACK = 128  # added to a width


class Flow:
    """What an instruction does to control, and what its `target` then means."""

    PLAIN = 0  # target: an address that it takes
    ACCESS = 1  # target: data that it reads or writes
    TABLE = 2  # target: an array of words that it indexes
    SETUP = 3  # plain, but may stand between a stub's start and its jump
    NOP = 4
    JUNK = 5  # compilers do not emit it, so it is probably data
    CALL = 6
    CALL_INDIRECT = 7  # target: where the pointer is read from
    BRANCH = 8
    JUMP = 9  # control never falls through this one or any below
    JUMP_INDIRECT = 10  # target: where the pointer is read from
    SWITCH = 11  # target: the jump table
    RETURN = 12
    TRAP = 13  # filler between functions
    ZEROS = 14


class Frame:
    """What an instruction shows about whose stack frame is in use."""

    NOTHING = 0
    OPENS = 1
    USES = 2
    PROLOGUE = 3  # opens one, as only the top of a function does
    LEAVES = 4  # a jump of a kind that compilers only use to reach another function


@dataclass
class Code:
    address: NDArray[np.int32]
    length: NDArray[np.uint8]
    flow: NDArray[np.uint8]
    frame: NDArray[np.uint8]
    target: NDArray[np.int32]  # -1 where there is none
    opcode: NDArray[np.uint32]
    shape: NDArray[np.uint32]
    constant: NDArray[np.int32]  # 0 where there is none; the halves of a wider one are folded together
    # These are alike on all processors.
    operation: NDArray[np.uint8]
    value: NDArray[np.int64]  # the whole constant that it uses, or 0; for a switch, see `read_switches`
    offset: NDArray[np.int32]  # of a field or a stack slot; for a switch, the address that entries count from, or -1
    width: NDArray[np.uint8]  # bytes of that field, of a store to that slot, or of an entry; 0 where there is none

    def __len__(self) -> int:
        return len(self.address)

    def keep(self, rows: NDArray) -> None:
        """Select in place, a column at a time, which halves the peak memory."""
        if rows.dtype == bool and len(rows) < _MANY_ROWS:
            rows = np.flatnonzero(rows)  # faster, but eight bytes a row
        for column in fields(self):
            values = getattr(self, column.name)
            setattr(self, column.name, values[rows] if rows.dtype == bool else values.take(rows))

    def having(self, *flows: int) -> NDArray[np.int64]:
        """The rows with one of these flows."""
        chosen = self.flow == flows[0]
        for flow in flows[1:]:
            chosen |= self.flow == flow
        return np.flatnonzero(chosen)

    def targets(self, chosen: NDArray[np.bool_]) -> NDArray[np.int32]:
        """Those that the chosen rows have."""
        return self.target[chosen & (self.target >= 0)]

    def row_from(self, addresses: NDArray) -> NDArray[np.int64]:
        """The first row at or after each address."""
        return self.address.searchsorted(np.minimum(np.maximum(addresses, -1), 2**31 - 1).astype(np.int32))

    def row_at(self, addresses: NDArray) -> NDArray[np.int64]:
        """The row that starts at each address, or -1."""
        if not len(self):
            return np.full(len(addresses), -1)
        rows = np.minimum(self.row_from(addresses), len(self) - 1)
        return np.where(self.address[rows] == addresses, rows, -1)

    @staticmethod
    def blank(count: int) -> Code:
        return Code(*(np.zeros(count, kind) for kind in _TYPES))

    @staticmethod
    def join(parts: Iterable[Code]) -> Code:
        """The parts are freed a column at a time, so that they are never all held beside the whole."""
        columns: list[list[NDArray]] = [[np.empty(0, kind)] for kind in _TYPES]
        count = 0
        for part in parts:
            count += len(part)
            check_limit(count, MAX_INSTRUCTIONS, "instructions")
            for pieces, column, kind in zip(columns, fields(Code), _TYPES, strict=True):
                pieces.append(np.asarray(getattr(part, column.name), kind))
        return Code(*(np.concatenate(columns.pop(0)) for _ in _TYPES))


def sweep(image: Image, pieces: Sequence[Sequence[int]]) -> Code:
    """Decode each (start, end) piece from its first byte on."""
    decoder = import_module(f"kinsift.programs.native.{DECODERS[image.architecture]}")
    return decoder.sweep(image, pieces)


def data_references(image: Image, code: Code) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
    """The rows that refer to an address, that address, and whether they only read or write there.

    A load from the GOT takes the address that it finds.
    """
    rows = np.flatnonzero((code.target >= 0) & (code.flow < Flow.NOP) & (code.operation != Operation.PART))
    targets = code.target[rows].astype(np.int64)
    in_got = within(image.got, targets)
    targets[in_got] = look_up(image.pointers, targets[in_got])
    is_access = (code.flow[rows] == Flow.ACCESS) & ~in_got
    return rows[targets >= 0], targets[targets >= 0], is_access[targets >= 0]


class Writes:
    """Which row last gave a register its value, going by position alone."""

    def __init__(self, rows: NDArray, registers: NDArray) -> None:
        self.keys = np.sort(registers.astype(np.int64) << 32 | rows)

    def before(self, rows: NDArray, registers: NDArray) -> NDArray[np.int64]:
        """The nearest earlier writer of each register, or the row itself."""
        if not len(self.keys):
            return rows
        found = self.keys[np.searchsorted(self.keys, registers.astype(np.int64) << 32 | rows) - 1]
        earlier = found & 0xFFFFFFFF
        return np.where((found >> 32 == registers) & (earlier < rows), earlier, rows)
