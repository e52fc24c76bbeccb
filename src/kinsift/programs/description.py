"""What a program's functions do, in terms that survive a change of compiler, options and processor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


class Operation:
    """What an instruction does, whatever its processor. Saved weights hold these numbers: add at the end only."""

    OTHER = 0
    PART = 1  # only prepares a constant or an address that a later instruction uses
    STACK = 2  # pushes, pops, spills, reloads or sizes the frame
    MOVE = 3  # between registers
    CONSTANT = 4  # puts a number in a register or passes it
    ADDRESS = 5  # puts the address of a function or of data in a register or passes it
    LOAD = 6
    STORE = 7
    ADD = 8  # also the subtraction of a constant, which counts as adding its negative
    SUBTRACT = 9
    MULTIPLY = 10
    DIVIDE = 11
    AND = 12
    OR = 13
    XOR = 14
    NEGATE = 15  # arithmetic or bitwise
    SHIFT_LEFT = 16
    SHIFT_RIGHT = 17
    ROTATE = 18
    EXTEND = 19  # to a wider type
    BITS = 20  # counts, swaps, extracts or inserts bits
    COMPARE = 21
    SELECT = 22  # sets or moves on a condition
    FLOAT = 23  # floating-point or vector
    SYSTEM = 24  # a system call, a barrier or an atomic operation
    CALL = 25
    CALL_INDIRECT = 26  # of something that is not known to be a function or an import
    BRANCH = 27
    JUMP = 28  # control never falls through this one or any below
    SWITCH = 29
    RETURN = 30


OPERATIONS = 31


@dataclass(frozen=True, eq=False)
class Description:
    """Every field is a NumPy array. An instruction is an index into `Program.opcodes`; rows are in code order."""

    operations: NDArray[np.uint8]  # per instruction, an `Operation`
    branches: NDArray[np.int32]  # (instruction, instruction of its function that it leads to); one for each case
    constants: NDArray[np.int32]  # (instruction, number other than 0); a 64-bit one gives its low, then its high half
    fields: NDArray[np.int32]  # (instruction, offset in bytes from a pointer that is neither the stack's nor global)
    tables: NDArray[np.int32]  # (instruction, hash of the first bytes of the constant table that it refers to)
    taken: NDArray[np.int32]  # (instruction, function whose address it takes)
    callees: NDArray[np.int32]  # (instruction, function that it calls or jumps to, or -1 - index into imports)

    def block_starts(self, bounds: NDArray[np.int64]) -> NDArray[np.int64]:
        """The first instruction of each basic block, given `Program.bounds`. A call does not end a block."""
        is_start = np.zeros(len(self.operations) + 1, bool)
        is_start[1:] = self.operations >= Operation.BRANCH
        is_start[bounds] = True
        is_start[self.branches[:, 1]] = True
        return np.flatnonzero(is_start[:-1])
