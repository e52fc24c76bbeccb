"""The code in runs: stretches that control can only enter at the top by a jump or a call."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, find, pairs, spread, within
from kinsift.programs.native.code import Code, Flow, Frame
from kinsift.programs.native.image import Image
from kinsift.programs.native.linkage import Linkage
from kinsift.programs.native.listing import Listing

ALIGNMENT = 16

_NEVER_RETURN = {
    "abort", "exit", "_exit", "_Exit", "ExitProcess", "ExitThread", "longjmp", "_longjmp", "siglongjmp",
    "__longjmp_chk", "__stack_chk_fail", "__assert_fail", "__assert_rtn", "__cxa_throw", "__cxa_rethrow",
    "_Unwind_Resume", "_CxxThrowException", "pthread_exit", "_invalid_parameter_noinfo_noreturn", "_invoke_watson",
}  # fmt: skip
_FINAL_SHARE = 0.05  # of a callee's calls; fewer are unreachable paths, and not the callee's nature
_INSTRUCTIONS_PER_FAULT = 50
_SHORT_RUN = 8
_SAMPLED_FOR_TEXT = 32
_TEXT_SHARE = 0.8


@dataclass(frozen=True)
class Gaps:
    """What stood before each instruction that is left when the filler is gone."""

    rows: NDArray[np.int64]  # those with filler or data before them
    walled: NDArray[np.int64]  # those of them where control cannot pass it
    hot_patches: NDArray[np.int64]  # addresses of the two-byte no-ops with which Windows functions may begin


def drop_filler(code: Code) -> Gaps:
    code.flow[_jumps_over_padding(code)] = Flow.NOP
    nops = code.having(Flow.NOP)
    is_hot_patch = (code.length[nops] == 2) & (code.flow[nops - 1] != Flow.NOP)
    hot_patches = code.address[nops[is_hot_patch]].astype(np.int64)
    nop_addresses = code.address[nops]
    nop_bytes_before = np.r_[0, np.cumsum(code.length[nops], dtype=np.int64)]

    code.keep((code.flow != Flow.NOP) & (code.flow < Flow.TRAP))
    ends = code.address[:-1] + code.length[:-1]
    rows = np.flatnonzero(ends != code.address[1:]) + 1
    gap_start, gap_end = ends[rows - 1], code.address[rows]
    nop_bytes = nop_bytes_before[nop_addresses.searchsorted(gap_end)]
    nop_bytes -= nop_bytes_before[nop_addresses.searchsorted(gap_start)]
    return Gaps(rows, rows[nop_bytes < gap_end - gap_start], hot_patches)


def _jumps_over_padding(code: Code) -> NDArray[np.int64]:
    """Assemblers jump over long padding."""
    nops = code.having(Flow.NOP)
    jumps = code.having(Flow.JUMP)
    jumps = jumps[(jumps > 0) & (jumps + 1 < len(code))]
    is_short = code.target[jumps] - code.address[jumps] < ALIGNMENT
    jumps = jumps[is_short & (code.flow[jumps + 1] == Flow.NOP)]
    landings = code.row_at(code.target[jumps])
    nops_skipped = nops.searchsorted(landings) - nops.searchsorted(jumps)
    return jumps[(nops_skipped > 0) & (nops_skipped == landings - jumps - 1)]


class Runs:
    """Each column but `run_of_row` has an item for every run."""

    def __init__(self, image: Image, listing: Listing, linkage: Linkage, gaps: Gaps) -> None:
        self.image, self.code = image, listing.code
        starts, start_rows = self._landing(listing.starts)
        _, taken_rows = self._landing(listing.taken)
        final_calls = self._final_calls(linkage, start_rows, taken_rows, gaps)

        self.head = self._heads(np.r_[start_rows, gaps.walled, final_calls + 1])  # the first row
        self.size = np.diff(np.r_[self.head, len(self.code)])
        self.last = self.head + self.size - 1
        self.run_of_row = np.repeat(np.arange(len(self.head), dtype=np.int32), self.size)
        self.entry = self._entries(gaps.hot_patches)  # the address at which it is called
        self.entry[find(self.head, start_rows)] = starts

        self.certain = self._headed_by(start_rows)  # to begin a function
        self.taken = self._headed_by(taken_rows)  # something holds its address
        self.padded = self._headed_by(gaps.rows)
        self.walled = self._headed_by(gaps.walled)
        self.aligned = self.entry % ALIGNMENT == 0
        self.described = within(image.extents, self.entry)
        self.thunk = (find(linkage.thunks[:, 0], self.entry) >= 0) & ~self.described
        self.kept = self._plausible()
        is_declared = find(distinct(image.starts), self.entry) >= 0
        self.borrowing = self._uses_foreign_frame() & ~self.described & ~is_declared

        local = self._local_subroutines()
        self.certain &= ~local
        self.borrowing |= local
        stands_alone = self.walled & self.aligned & self.kept & ~self.described & ~self.borrowing
        self.certain |= self.taken & stands_alone

    def __len__(self) -> int:
        return len(self.head)

    def holding(self, rows: NDArray) -> NDArray[np.int32]:
        return self.run_of_row.take(rows, mode="clip")

    def first_among(self, rows: NDArray) -> NDArray[np.int64]:
        """For each run, the first of these ascending rows from its head on, or the end of the code."""
        return np.r_[rows, len(self.code)][np.searchsorted(rows, self.head)]

    def _landing(self, addresses: NDArray) -> tuple[NDArray, NDArray]:
        """Those addresses that are an instruction, or no-ops just before one, and the rows of the instructions."""
        code = self.code
        rows = code.row_from(addresses)
        here, before = np.minimum(rows, len(code) - 1), np.maximum(rows - 1, 0)
        is_outside_previous = (rows == 0) | (code.address[before] + code.length[before] <= addresses)
        is_near = (rows < len(code)) & (code.address[here] - addresses <= ALIGNMENT)
        lands = is_outside_previous & is_near
        return addresses[lands], rows[lands]

    def _heads(self, known_rows: NDArray) -> NDArray[np.int64]:
        code, image = self.code, self.image
        is_head = np.zeros(len(code) + 1, bool)
        is_head[0] = True
        is_head[1:] = code.flow >= Flow.JUMP
        is_head[known_rows] = True
        is_head[code.row_from(image.extents[:, 1])] = True
        is_head[code.row_from(pairs() if image.stubs is None else image.stubs)] = True
        return np.flatnonzero(is_head[:-1])

    def _entries(self, hot_patches: NDArray) -> NDArray[np.int64]:
        entry = self.code.address[self.head].astype(np.int64)
        if self.image.format == "pe32":
            follows_patch = find(hot_patches, entry - 2) >= 0
            entry[follows_patch & (entry % ALIGNMENT != 0)] -= 2
        return entry

    def _headed_by(self, rows: NDArray) -> NDArray[np.bool_]:
        flags = np.zeros(len(self) + 1, bool)
        flags[find(self.head, rows)] = True
        return flags[:-1]

    def _final_calls(self, linkage: Linkage, start_rows: NDArray, taken_rows: NDArray, gaps: Gaps) -> NDArray[np.int64]:
        """Calls that do not return: the callee is known not to, or nothing follows a call of it somewhere."""
        code = self.code
        rows = code.having(Flow.CALL, Flow.CALL_INDIRECT)
        following = rows + 1
        address, imported = linkage.resolve(code.flow[rows], code.target[rows])
        by_name = np.array([name in _NEVER_RETURN for name in linkage.imports] + [False])[imported]

        callee = np.where(imported >= 0, -2 - imported, address)  # -1 where it is unknown
        callees = distinct(callee)
        index = find(callees, callee)
        ends_code = find(distinct(start_rows, gaps.walled), following) >= 0
        calls = np.bincount(index, minlength=len(callees))
        final_share = np.bincount(index, ends_code, len(callees)) / np.maximum(calls, 1)
        by_habit = (final_share[index] > _FINAL_SHARE) & (callee != -1)

        before_padding = find(gaps.rows, following) >= 0
        before_taken = find(distinct(taken_rows), following) >= 0
        before_prologue = code.frame[np.minimum(following, len(code) - 1)] == Frame.PROLOGUE
        before_prologue &= not self.image.architecture.startswith("x86")  # there, ebp may be an argument
        return rows[by_name | by_habit | before_prologue | before_padding & before_taken]

    def _plausible(self) -> NDArray[np.bool_]:
        """Which runs are code: those with few faults, and those with some that other code leads to."""
        code = self.code
        transfers = code.having(Flow.CALL, Flow.BRANCH, Flow.JUMP)
        faults = self._faults(transfers)
        is_sound = (faults == 0) | (faults * _INSTRUCTIONS_PER_FAULT < self.size)
        # A clean-looking run between two faulty ones is chance.
        after_faulty, before_faulty = np.r_[False, ~is_sound[:-1]], np.r_[~is_sound[1:], False]
        is_chance = after_faulty & before_faulty & (self.size < _SHORT_RUN)
        if self.image.stubs is None:
            faults += self.size * self._textual()
            is_sound &= faults < self.size
        kept = is_sound & ~is_chance | self.certain
        if kept.all():
            return kept
        trusted = transfers[kept[self.holding(transfers)]]
        is_reached = self._headed_by(code.row_at(code.target[trusted])) | self.taken | self.described
        is_tolerable = faults * 4 < self.size + 4
        return kept | is_reached & is_tolerable

    def _faults(self, transfers: NDArray) -> NDArray[np.int64]:
        """Data decodes to odd instructions, to jumps that land nowhere, and to runs that just stop."""
        code = self.code
        lost = transfers[~self.image.is_code(code.target[transfers])]
        lost = lost[~np.isin(code.target[lost], list(self.image.slots))]
        odd = np.r_[code.having(Flow.JUNK), lost]
        before_wall = np.r_[self.walled[1:], True]
        just_stops = (code.flow[self.last] < Flow.CALL) & before_wall
        return np.bincount(self.holding(odd), minlength=len(self)) + just_stops

    def _textual(self) -> NDArray[np.bool_]:
        """Runs that are strings, which lie among the code where no sections part them."""
        sampled = np.minimum(self.size, _SAMPLED_FOR_TEXT)
        addresses = self.code.address[spread(self.head, sampled)]
        letters = self.image.gather(addresses, "u4").astype(np.uint32).view(np.uint8).reshape(-1, 4)
        is_letter = (letters - np.uint8(0x20) < 0x5F) | (letters == 0)
        textual = np.add.reduceat(is_letter.all(axis=1), np.cumsum(sampled) - sampled, dtype=np.int64)
        return textual > _TEXT_SHARE * sampled

    def _uses_foreign_frame(self) -> NDArray[np.bool_]:
        """Runs that use a frame that they did not open, as exception handlers do."""
        first = self.first_among(np.flatnonzero(self.code.frame))
        uses = self.code.frame[np.minimum(first, len(self.code) - 1)] == Frame.USES
        return uses & (first <= self.last)

    def _local_subroutines(self) -> NDArray[np.bool_]:
        """Called runs that belong to the function around them, as `finally` blocks do."""
        code = self.code
        # The block may be called past the few instructions with which the unwinder enters it.
        falls_on = self.borrowing & (code.flow[self.last] < Flow.CALL)
        entered_early = np.r_[False, falls_on[:-1]] & ~self.described
        local = self.certain & (self.borrowing | entered_early)

        calls = code.having(Flow.CALL)
        callee = find(self.entry, code.target[calls])
        caller, callee = self.holding(calls[callee >= 0]), callee[callee >= 0]
        function = np.cumsum(self.certain & ~local)
        called_from_outside = callee[function[caller] != function[callee]]
        local[called_from_outside] = False
        return local
