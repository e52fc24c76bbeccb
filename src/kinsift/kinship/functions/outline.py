"""The parts of a program's description that its source decides, for the functions that are wanted."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import spread
from kinsift.features.hashing import mix
from kinsift.programs.description import OPERATIONS, Description, Operation
from kinsift.programs.program import Program

# Compilers choose these operations' small constants: they scale indices and test single bits.
_COMPILERS_OWN = (Operation.SHIFT_LEFT, Operation.SHIFT_RIGHT, Operation.MULTIPLY, Operation.BITS, Operation.EXTEND)
_IS_COMPILERS_OWN = np.isin(np.arange(OPERATIONS), _COMPILERS_OWN)


@dataclass(frozen=True)
class OutlineSettings:
    largest_offset: int = 0xFFFF  # anything larger is likelier a part of a hash or a cipher
    thunk_instructions: int = 2  # such as i386's, which only tells its caller where it is
    farthest_field: int = 256  # bytes; beyond it, a structure's layout seldom survives a change of processor or version


class Facts(NamedTuple):
    """Rows of the description's tables."""

    instructions: NDArray[np.int64]
    values: NDArray[np.int64]
    functions: NDArray[np.int64]

    def where(self, kept: np.ndarray) -> Facts:
        return Facts(self.instructions[kept], self.values[kept], self.functions[kept])


class Blocks(NamedTuple):
    """Basic blocks, in code order."""

    starts: NDArray[np.int64]
    functions: NDArray[np.int64]
    following: NDArray[np.int64]  # the block that each falls into, or -1
    branches: NDArray[np.int64]  # two rows: source and target blocks


class Outline:
    """`wanted` is a mask over the functions. It only saves work: a function's tokens are the same under any mask."""

    def __init__(
        self, program: Program, wanted: NDArray[np.bool_] | None = None, settings: OutlineSettings | None = None
    ) -> None:
        self.settings = settings or OutlineSettings()
        self.program, self.count, self.sizes = program, len(program.addresses), np.diff(program.bounds)
        self.description = program.description or _nothing_described(len(program.opcodes))
        self.wanted = np.ones(self.count, bool) if wanted is None else wanted
        self.functions = np.flatnonzero(self.wanted & (self.sizes > 0) & (program.description is not None))

    def facts(self, table: NDArray[np.int32]) -> Facts:
        bounds = table[:, 0].searchsorted(self.program.bounds)
        counts = np.diff(bounds)[self.functions]
        instructions, values = table.take(spread(bounds[self.functions], counts), axis=0).T.astype(np.int64)
        return Facts(instructions, values, self.functions.repeat(counts))

    @cached_property
    def constants(self) -> Facts:
        return self.facts(self.description.constants)

    @cached_property
    def numbers(self) -> Facts:
        """The constants that a programmer is likely to have written, and the hashes of constant tables."""
        operations, values = self.description.operations[self.constants.instructions], self.constants.values
        unsteady = _IS_COMPILERS_OWN[operations]
        unsteady |= (operations == Operation.ADD) & ((values < 2) | (values & 3 == 0))  # steps and field offsets
        unsteady &= np.abs(values) <= self.settings.largest_offset
        unsteady |= (operations == Operation.AND) & ((values < 0) | (values == 0xFF) | (values == 0xFFFF))
        unsteady |= (operations == Operation.BRANCH) & (values < -1)  # a test of the sign bit
        joined = zip(self.constants.where(~unsteady), self.facts(self.description.tables), strict=True)
        return Facts(*map(np.concatenate, joined))

    @cached_property
    def number_sets(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each function's distinct numbers but 1 and -1, ascending, and the function of each."""
        _, values, functions = self.numbers.where(np.abs(self.numbers.values) > 1)
        keys = np.sort(functions << 32 | values & 0xFFFFFFFF)
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return keys & 0xFFFFFFFF, keys >> 32

    @cached_property
    def blocks(self) -> Blocks:
        operations, bounds = self.description.operations, self.program.bounds
        starts = self.description.block_starts(bounds)
        firsts = starts.searchsorted(bounds)
        counts = np.diff(firsts)[self.functions]
        kept, functions = spread(firsts[self.functions], counts), self.functions.repeat(counts)
        starts, ends = starts[kept], np.append(starts, len(operations))[kept + 1]
        falls = (operations[ends - 1] < Operation.JUMP) & (ends < bounds[functions + 1])
        following = np.where(falls, np.arange(len(starts)) + 1, -1)
        branches = starts.searchsorted(self.facts(self.description.branches)[:2], "right") - 1
        return Blocks(starts, functions, following, branches)

    @cached_property
    def all_calls(self) -> NDArray[np.int32]:
        """`Description.callees` of every function, without calls of thunks."""
        callees = self.description.callees[:, 1]
        is_thunk = np.append(self.program.full_sizes <= self.settings.thunk_instructions, False)
        return self.description.callees[~is_thunk[np.maximum(callees, -1)]]

    @cached_property
    def calls(self) -> Facts:
        """The value is the function called, or negative for an import."""
        return self.facts(self.all_calls)

    @cached_property
    def branch_counts(self) -> NDArray[np.int64]:
        """Of every function."""
        branches = np.flatnonzero(self.description.operations == Operation.BRANCH)
        return np.diff(branches.searchsorted(self.program.bounds))

    @cached_property
    def call_counts(self) -> NDArray[np.int64]:
        """Of every function."""
        return np.diff(self.all_calls[:, 0].searchsorted(self.program.bounds))

    @cached_property
    def callee_kinds(self) -> NDArray[np.uint64]:
        """For each of `calls`, a hash of roughly how much its callee branches and calls. All imports are alike."""
        kinds = np.append(1 + magnitude(self.branch_counts) + (magnitude(self.call_counts) << 8), 0)
        return mix(kinds + (1 << 40))[np.maximum(self.calls.values, -1)]


def magnitude(counts: np.ndarray) -> NDArray[np.int64]:
    """floor(log2(count + 1)), exactly."""
    return np.frexp(counts + 1)[1].astype(np.int64) - 1


def _nothing_described(instructions: int) -> Description:
    none = np.empty((0, 2), np.int32)
    return Description(np.zeros(instructions, np.uint8), none, none, none, none, none, none)
