"""Split a listing into functions.

Declared and called addresses are starts. Elsewhere a function starts where control cannot fall in, unless a jump
or a jump table ties the code before that place to the code after it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import covered, distinct, find, look_up, sorted_rows, spread, within
from kinsift.programs.native.code import Code, Flow, Frame
from kinsift.programs.native.image import Image
from kinsift.programs.native.linkage import Linkage
from kinsift.programs.native.listing import Listing

_NEVER_RETURN = {
    "abort", "exit", "_exit", "_Exit", "ExitProcess", "ExitThread", "longjmp", "_longjmp", "siglongjmp",
    "__longjmp_chk", "__stack_chk_fail", "__assert_fail", "__assert_rtn", "__cxa_throw", "__cxa_rethrow",
    "_Unwind_Resume", "_CxxThrowException", "pthread_exit", "_invalid_parameter_noinfo_noreturn", "_invoke_watson",
}  # fmt: skip
_ALIGNMENT = 16
_CXX_TABLE_MAGIC = 0x1993052


@dataclass(frozen=True)
class Functions:
    addresses: NDArray[np.int64]
    bounds: NDArray[np.int64]
    fragments: NDArray[np.int64]  # (address, function) for the start of every piece of a function, by address

    def owners(self, rows: NDArray) -> NDArray[np.int64]:
        return np.searchsorted(self.bounds, rows, "right") - 1


def split_functions(image: Image, listing: Listing, linkage: Linkage) -> Functions:
    """Leaves in `listing.code` only the functions' instructions, one function after another."""
    code = listing.code
    lead = _drop_filler(code)
    if not len(code):
        return Functions(np.empty(0, np.int64), np.zeros(1, np.int64), np.empty((0, 2), np.int64))
    runs = _Runs(image, listing, linkage, lead)
    opens, kept = runs.opening(), runs.kept
    # Only a declared function has parts beyond data.
    first = np.flatnonzero(opens)
    address = runs.entry[first]
    parent = look_up(sorted_rows(image.fragments), address)
    owner = np.where(find(address, parent) >= 0, parent, address)
    run_owner = np.r_[-1, owner][np.cumsum(opens)]
    kept = kept & (run_owner >= 0) & ~linkage.is_stub(run_owner)
    addresses = distinct(run_owner[kept])

    function = find(addresses, run_owner)
    sizes = np.bincount(function[kept], runs.size[kept], len(addresses)).astype(np.int64)
    if not kept.all():
        code.keep(np.repeat(kept, runs.size))
    if (np.diff(function[kept]) < 0).any():
        code.keep(np.argsort(np.repeat(function[kept].astype(np.int32), runs.size[kept]), kind="stable"))
    return Functions(addresses, np.r_[0, np.cumsum(sizes)], np.column_stack([address, function[first]]))


@dataclass(frozen=True)
class _Lead:
    """What stood before each remaining instruction."""

    rows: NDArray[np.int64]  # those with filler or data before them
    walled: NDArray[np.bool_]  # by something that control cannot pass
    hot_patch: NDArray[np.int64]  # addresses of the two-byte no-ops with which Windows functions may begin


def _drop_filler(code: Code) -> _Lead:
    flow = code.flow
    # Assemblers jump over long padding.
    jumps = code.having(Flow.JUMP)
    jumps = jumps[(jumps > 0) & (jumps + 1 < len(code))]
    jumps = jumps[(flow[jumps + 1] == Flow.NOP) & (code.target[jumps] - code.address[jumps] < _ALIGNMENT)]
    nops = code.having(Flow.NOP)
    skipped = np.searchsorted(nops, code.row_at(code.target[jumps])) - np.searchsorted(nops, jumps)
    flow[jumps[(skipped > 0) & (skipped == code.row_at(code.target[jumps]) - jumps - 1)]] = Flow.NOP

    hot_patch = code.address[nops[(code.length[nops] == 2) & (flow[nops - 1] != Flow.NOP)]].astype(np.int64)
    passable = code.address[flow == Flow.NOP]
    passable_bytes = np.r_[0, np.cumsum(code.length[flow == Flow.NOP], dtype=np.int64)]
    code.keep((flow != Flow.NOP) & (flow < Flow.TRAP))
    end = code.address[:-1] + code.length[:-1]
    rows = np.flatnonzero(end != code.address[1:]) + 1
    low, high = end[rows - 1], code.address[rows]
    nop_bytes = passable_bytes[np.searchsorted(passable, high)] - passable_bytes[np.searchsorted(passable, low)]
    return _Lead(rows, nop_bytes < high - low, hot_patch)


class _Runs:
    """The code in runs: stretches that control can only enter at the top by a jump or a call."""

    def __init__(self, image: Image, listing: Listing, linkage: Linkage, lead: _Lead) -> None:
        self.image, self.listing, self.code = image, listing, listing.code
        code = self.code
        starts, start_rows = self._landing(listing.starts)
        extent_rows = code.row_from(image.extents)
        is_head = np.zeros(len(code) + 1, bool)
        is_head[1:] = code.flow >= Flow.JUMP
        is_head[np.r_[0, start_rows, lead.rows[lead.walled], extent_rows[:, 1]]] = True
        self.taken_rows = self._landing(listing.taken)[1]
        is_head[self._final_calls(linkage, start_rows, lead) + 1] = True
        self.head = np.flatnonzero(is_head[:-1])
        self.size = np.diff(np.r_[self.head, len(code)])

        self.entry = code.address[self.head].astype(np.int64)
        patched = (find(lead.hot_patch, self.entry - 2) >= 0) & (self.entry % _ALIGNMENT != 0)
        self.entry[patched & (image.format == "pe32")] -= 2
        self.certain, self.taken = self._flag(start_rows), self._flag(self.taken_rows)
        self.entry[find(self.head, start_rows)] = starts
        self.padded, self.walled = self._flag(lead.rows), self._flag(lead.rows[lead.walled])
        self.described = within(image.extents, self.entry)
        self.kept = self._plausible()
        self.borrowing = self._borrowing() & ~self.described & (find(distinct(image.starts), self.entry) < 0)
        self.certain &= ~self._local_subroutines()
        self.certain |= (
            self.taken & self.walled & (self.entry % _ALIGNMENT == 0) & self.kept & ~self.described & ~self.borrowing
        )
        self.thunk = (find(linkage.thunks[:, 0], self.entry) >= 0) & ~self.described

    def _landing(self, addresses: NDArray) -> tuple[NDArray, NDArray]:
        """Those addresses that are an instruction, or no-ops just before one, and the rows of the instructions."""
        code = self.code
        rows = code.row_from(addresses)
        here, before = np.minimum(rows, len(code) - 1), np.maximum(rows - 1, 0)
        clear = (rows == 0) | (code.address[before] + code.length[before] <= addresses)
        good = (rows < len(code)) & clear & (code.address[here] - addresses <= _ALIGNMENT)
        return addresses[good], rows[good]

    def _flag(self, rows: NDArray) -> NDArray[np.bool_]:
        flags = np.zeros(len(self.head) + 1, bool)
        flags[find(self.head, rows)] = True
        return flags[:-1]

    def _run_of(self, rows: NDArray) -> NDArray[np.int64]:
        return np.searchsorted(self.head, rows, "right") - 1

    def _final_calls(self, linkage: Linkage, start_rows: NDArray, lead: _Lead) -> NDArray[np.int64]:
        """Calls that do not return: the callee is known not to, or nothing follows a call of it somewhere."""
        code = self.code
        rows = code.having(Flow.CALL, Flow.CALL_INDIRECT)
        callee, imported = linkage.resolve(code.flow[rows], code.target[rows])
        named = np.array([name in _NEVER_RETURN for name in linkage.imports] + [False])[imported]
        key = np.where(imported >= 0, -2 - imported, callee)
        last = find(distinct(start_rows, lead.rows[lead.walled]), rows + 1) >= 0
        keys = distinct(key)
        index = find(keys, key)
        # One such call among many is an unreachable path, not the callee's nature.
        share = np.bincount(index, last, len(keys)) / np.maximum(np.bincount(index, minlength=len(keys)), 1)
        padded_to_pointer = (find(lead.rows, rows + 1) >= 0) & (find(distinct(self.taken_rows), rows + 1) >= 0)
        before_prologue = code.frame[np.minimum(rows + 1, len(code) - 1)] == Frame.PROLOGUE
        before_prologue &= not self.image.architecture.startswith("x86")  # there, ebp may be an argument
        return rows[named | before_prologue | (share[index] > 0.05) & (key != -1) | padded_to_pointer]

    def _plausible(self) -> NDArray[np.bool_]:
        """Data decodes to odd instructions, to jumps that land nowhere, and to runs that just stop."""
        code = self.code
        direct = code.having(Flow.CALL, Flow.BRANCH, Flow.JUMP)
        lost = direct[~self.image.is_code(code.target[direct])]
        faults = np.bincount(self._run_of(np.r_[code.having(Flow.JUNK), lost]), minlength=len(self.head))
        last = code.flow[self.head + self.size - 1]
        faults += (last < Flow.CALL) & np.r_[self.walled[1:], True]
        sound = (faults == 0) | (faults * 50 < self.size)
        # A clean-looking run between two faulty ones is chance.
        lonely = np.r_[False, ~sound[:-1]] & np.r_[~sound[1:], False] & (self.size < 8)
        if self.image.stubs is None:
            faults += self.size * self._textual()
            sound &= faults < self.size
        kept = sound & ~lonely | self.certain
        if kept.all():
            return kept
        jumps = direct[kept[self._run_of(direct)]]
        reached = self._flag(code.row_at(code.target[jumps])) | self.taken
        return kept | (reached | self.described) & (faults * 4 < self.size + 4)

    def _textual(self) -> NDArray[np.bool_]:
        """Runs that are strings, which lie among the code where no sections part them."""
        sampled = np.minimum(self.size, 32)
        addresses = self.code.address[spread(self.head, sampled)]
        letters = self.image.gather(addresses, "u4").astype(np.uint32).view(np.uint8).reshape(-1, 4)
        printable = ((letters - np.uint8(0x20) < 0x5F) | (letters == 0)).all(axis=1)
        return np.add.reduceat(printable, np.cumsum(sampled) - sampled, dtype=np.int64) > 0.8 * sampled

    def _borrowing(self) -> NDArray[np.bool_]:
        """Runs that use a frame that they did not open, as exception handlers do."""
        rows = np.flatnonzero(self.code.frame)
        first = np.r_[rows, len(self.code)][np.searchsorted(rows, self.head)]
        return (first < self.head + self.size) & (self.code.frame[np.minimum(first, len(self.code) - 1)] == Frame.USES)

    def _local_subroutines(self) -> NDArray[np.bool_]:
        """Called runs that belong to the function around them, as `finally` blocks do."""
        rows = self.code.having(Flow.CALL)
        callee = find(self.entry, self.code.target[rows])
        caller, callee = self._run_of(rows[callee >= 0]), callee[callee >= 0]
        # The block may be called past the few instructions with which the unwinder enters it.
        entered_early = np.r_[False, (self.borrowing & (self.code.flow[self.head + self.size - 1] < Flow.CALL))[:-1]]
        local = self.certain & (self.borrowing | entered_early & ~self.described)
        between = np.cumsum(self.certain & ~local)
        local[callee[between[caller] != between[callee]]] = False
        self.borrowing |= local
        return local

    def _unwind_stubs(self, tied: NDArray) -> NDArray[np.bool_]:
        """The clean-up actions and handlers that Visual C++ puts apart from their functions."""
        code = self.code
        last = self.head + self.size - 1
        loaded = np.where(code.flow[last - 1] == Flow.PLAIN, code.target[last - 1], -1)
        handler = (code.flow[last] == Flow.JUMP) & (self.image.gather(loaded, "u4") >> 4 == _CXX_TABLE_MAGIC)
        loose = (handler | self.borrowing) & ~tied & ~self.certain
        # They come in rows; a row that begins right after a function is that function's catch blocks.
        row = np.cumsum(loose & (self.walled | ~np.r_[False, loose[:-1]]))
        apart = np.zeros(len(row) + 1, bool)
        apart[row[loose & (self.walled | handler)]] = True
        return loose & apart[row]

    def opening(self) -> NDArray[np.bool_]:
        """Which runs begin a function."""
        if self.image.complete:
            self.kept = self.kept & self.described
            return self.certain
        code, count = self.code, len(self.head)
        rows = code.having(Flow.BRANCH, Flow.JUMP)
        cases = self.listing.switches.cases
        source = self._run_of(np.r_[rows, code.row_from(cases[:, 0])])
        landing = code.row_from(np.r_[code.target[rows], cases[:, 1]])
        target = self._run_of(landing)
        between = np.cumsum(self.certain)
        to_head = self.head[target] == landing
        local = (between[source] == between[target]) & self.kept[source] & (source != target)
        local &= ~(to_head & self.certain[target])

        aligned = self.entry % _ALIGNMENT == 0
        aligned_share = (aligned & self.certain).sum() / max(self.certain.sum(), 1)
        opening_frames = np.flatnonzero(code.frame == Frame.PROLOGUE)
        first_prologue = np.r_[opening_frames, len(code)][np.searchsorted(opening_frames, self.head)]
        # On x86, pushing ebp later on may pass an argument. Elsewhere, what walls code off is a literal, not padding.
        x86 = self.image.architecture.startswith("x86")
        has_prologue = first_prologue < self.head + (np.minimum(self.size, 4) if x86 else self.size)
        looks_new = self.taken | has_prologue | self.walled & aligned & x86
        unconditional = np.r_[code.flow[rows] == Flow.JUMP, np.zeros(len(cases), bool)]
        tail_call = unconditional & to_head & (looks_new | aligned & (self.padded | (aligned_share > 0.5)))[target]
        tied = local & ~tail_call
        low, high = np.minimum(source, target)[tied], np.maximum(source, target)[tied]
        inside = covered(count, low + 1, high + 1)
        if self.image.architecture == "x86":
            self.kept &= ~self._unwind_stubs(inside)
        opens = ~inside & ~self.described & self.kept & ~self.borrowing

        # After a switch whose table was not read, what nothing refers to are its cases.
        switches = code.having(Flow.SWITCH)
        unread = self._run_of(switches[find(distinct(cases[:, 0]), code.address[switches]) < 0])
        evident = np.cumsum(self.certain | opens & looks_new)
        index = np.arange(count)
        last_unread = np.r_[-1, unread][np.searchsorted(unread, index)]
        opens &= (last_unread < 0) | (evident[last_unread] != evident)
        if aligned_share > 0.9:
            opens &= aligned | looks_new | self.padded | self.thunk
        return opens | self.certain
