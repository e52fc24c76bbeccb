"""Which instruction gave a register the value that another one reads, before any function is known."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import find
from kinsift.programs.native.code import Flow, Frame, Writes
from kinsift.programs.native.forms import Registers

_MOST_JUMPS = 6  # that are followed back from one reader


class Reaching:
    """Looks back along one path: upwards where control can fall in, and else to a branch that leads there."""

    def __init__(
        self,
        address: NDArray,
        flow: NDArray,
        target: NDArray,
        frame: NDArray,
        destination: NDArray,
        registers: Registers,
    ) -> None:
        """A transfer's `flow` and `target` are in the row of its delay slot, if it has one."""
        rows = np.arange(len(flow))
        writers = np.flatnonzero(destination >= 0)
        self.writes = Writes(writers, destination[writers])
        self.registers = registers

        # Row i + 1 of each holds the last such transfer up to row i.
        is_end = (flow >= Flow.JUMP) & (flow != Flow.SWITCH)
        is_call = (flow == Flow.CALL) | (flow == Flow.CALL_INDIRECT)
        self.last_end = np.r_[-1, np.maximum.accumulate(np.where(is_end, rows, -1))]
        self.last_end_or_call = np.r_[-1, np.maximum.accumulate(np.where(is_end | is_call, rows, -1))]

        branches = np.flatnonzero((flow == Flow.BRANCH) | (flow == Flow.JUMP))
        landings = find(address, target[branches])
        # The first branch to each label: a later one more likely closes a loop.
        labels, first = np.unique(landings[landings >= 0], return_index=True)
        self.labels = np.r_[labels, len(flow)]
        self.branch_to_label = np.r_[branches[landings >= 0][first], 0]
        # What no branch leads to is a case of the last jump through a register, unless a function began since.
        computed = np.where((flow == Flow.JUMP_INDIRECT) | (flow == Flow.SWITCH), rows, -1)
        last_computed = np.maximum.accumulate(computed)
        last_prologue = np.maximum.accumulate(np.where(frame == Frame.PROLOGUE, rows, -1))
        self.dispatch = np.where(last_computed > last_prologue, last_computed, -1)
        self.block = np.cumsum(np.bincount(labels, minlength=len(flow)))

    def writers(self, rows: NDArray[np.int64], registers: NDArray) -> NDArray[np.int64]:
        """For each row the one that wrote its register, or -1."""
        volatile = self.registers.is_volatile[registers]
        is_preserved = self.registers.is_preserved[registers]
        found = np.full(len(rows), -1)
        pending, last = np.arange(len(rows)), rows
        before = rows
        for jumps in range(_MOST_JUMPS + 1):
            writer = self.writes.before(before, registers[pending])
            writer[writer == before] = -1
            barrier = np.where(volatile[pending], self.last_end_or_call[last], self.last_end[last])
            reaches = writer > barrier
            # Where no path is found, a register that calls preserve mostly holds what it was last given.
            accepted = reaches if jumps else reaches | is_preserved
            found[pending[accepted]] = writer[accepted]
            label = self.labels.searchsorted(barrier[~reaches], "right")
            entered = self.labels[label] <= last[~reaches]
            pending, last = pending[~reaches], last[~reaches]
            dispatch = np.where(is_preserved[pending] & (self.dispatch[last] < last), self.dispatch[last], -1)
            last = np.where(entered, self.branch_to_label[label], dispatch)
            pending, last = pending[last >= 0], last[last >= 0]
            before = last + 1
            if not len(pending):
                break
        return found
