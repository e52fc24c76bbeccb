"""Split a listing into functions.

Declared and called addresses are starts. Elsewhere a function starts where control cannot fall in, unless a jump
or a jump table ties the code before that place to the code after it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import covered, distinct, find, integers, look_up, pairs, sorted_rows, within
from kinsift.programs.native.code import Code, Flow, Frame
from kinsift.programs.native.image import Image
from kinsift.programs.native.linkage import Linkage
from kinsift.programs.native.listing import Listing
from kinsift.programs.native.runs import Runs, drop_filler

_CXX_TABLE_MAGIC = 0x1993052
_X86_PROLOGUE_WITHIN = 4  # instructions; pushing ebp later on may pass an argument
# Shares of the certain functions that are aligned.
_MOSTLY, _NEARLY_ALL = 0.5, 0.9


@dataclass(frozen=True)
class Functions:
    addresses: NDArray[np.int64]
    bounds: NDArray[np.int64]
    fragments: NDArray[np.int64]  # (address, function) for the start of every piece of a function, by address

    @cached_property
    def _function_of_row(self) -> NDArray[np.int32]:
        return np.repeat(np.arange(len(self.addresses), dtype=np.int32), np.diff(self.bounds))

    def owners(self, rows: NDArray) -> NDArray[np.int32]:
        return self._function_of_row.take(rows)

    def with_empty(self, starts: NDArray[np.int64]) -> Functions:
        """With further functions, which have no instructions."""
        addresses = distinct(self.addresses, starts)
        places = addresses.searchsorted(self.addresses)
        sizes = np.zeros(len(addresses), np.int64)
        sizes[places] = np.diff(self.bounds)
        renumbered = np.column_stack([self.fragments[:, 0], np.append(places, -1)[self.fragments[:, 1]]])
        added = np.column_stack([starts, addresses.searchsorted(starts)])
        return Functions(addresses, np.r_[0, np.cumsum(sizes)], sorted_rows(np.concatenate([renumbered, added])))


def split_functions(image: Image, listing: Listing, linkage: Linkage) -> Functions:
    """Leaves in `listing.code` only the functions' instructions, one function after another."""
    code = listing.code
    gaps = drop_filler(code)
    if not len(code):
        return Functions(integers(), integers([0]), pairs())
    runs = Runs(image, listing, linkage, gaps)
    if image.complete:
        opens, kept = runs.certain, runs.kept & runs.described
    else:
        opens, kept = _openings(runs, listing.switches.cases)

    # A piece is an opening run and those that follow it. Only a declared function has several pieces.
    first_runs = np.flatnonzero(opens)
    piece_address = runs.entry[first_runs]
    parent = look_up(sorted_rows(image.fragments), piece_address)
    piece_owner = np.where(find(piece_address, parent) >= 0, parent, piece_address)
    run_owner = np.r_[-1, piece_owner][np.cumsum(opens)]
    kept = kept & (run_owner >= 0) & ~linkage.is_stub(run_owner)
    if image.stubs is not None:
        kept &= ~within(image.stubs, runs.entry)

    addresses = distinct(run_owner[kept])
    function = find(addresses, run_owner)
    sizes = np.bincount(function[kept], runs.size[kept], len(addresses)).astype(np.int64)
    _order_by_function(code, runs, kept, function)
    return Functions(addresses, np.r_[0, np.cumsum(sizes)], np.column_stack([piece_address, function[first_runs]]))


def _order_by_function(code: Code, runs: Runs, kept: NDArray, function: NDArray) -> None:
    if not kept.all():
        code.keep(np.repeat(kept, runs.size))
    if (np.diff(function[kept]) < 0).any():
        function_of_row = np.repeat(function[kept].astype(np.int32), runs.size[kept])
        code.keep(np.argsort(function_of_row, kind="stable"))


def _openings(runs: Runs, cases: NDArray) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which runs begin a function, and which belong to one. `cases` are the (jump, case) addresses of switches."""
    aligned_share = (runs.aligned & runs.certain).sum() / max(runs.certain.sum(), 1)
    looks_new = _looks_new(runs)
    placed_as_function = runs.aligned & (runs.padded | (aligned_share > _MOSTLY))
    tied = _tied_to_previous(runs, cases, tail_callable=looks_new | placed_as_function)

    kept = runs.kept
    if runs.image.architecture == "x86":
        kept = kept & ~_unwind_stubs(runs, tied)
    opens = kept & ~tied & ~runs.described & ~runs.borrowing
    opens &= ~_after_unread_switch(runs, cases, evident=runs.certain | opens & looks_new)
    if aligned_share > _NEARLY_ALL:
        opens &= runs.aligned | looks_new | runs.padded | runs.thunk
    return opens | runs.certain, kept


def _looks_new(runs: Runs) -> NDArray[np.bool_]:
    first_prologue = runs.first_among(np.flatnonzero(runs.code.frame == Frame.PROLOGUE))
    has_prologue = first_prologue <= runs.last
    if not runs.image.architecture.startswith("x86"):
        return runs.taken | has_prologue  # there, what walls code off is a literal, not padding
    has_prologue &= first_prologue < runs.head + _X86_PROLOGUE_WITHIN
    return runs.taken | has_prologue | runs.walled & runs.aligned


def _tied_to_previous(runs: Runs, cases: NDArray, tail_callable: NDArray) -> NDArray[np.bool_]:
    """Runs whose top a jump within one function crosses or lands on."""
    code = runs.code
    jumps = code.having(Flow.BRANCH, Flow.JUMP)
    source = runs.holding(np.r_[jumps, code.row_from(cases[:, 0])])
    landing = code.row_from(np.r_[code.target[jumps], cases[:, 1]])
    target = runs.holding(landing)
    to_head = runs.head[target] == landing

    function = np.cumsum(runs.certain)
    is_local = (function[source] == function[target]) & (source != target) & runs.kept[source]
    is_local &= ~(to_head & runs.certain[target])
    is_unconditional = np.r_[code.flow[jumps] == Flow.JUMP, np.zeros(len(cases), bool)]
    is_tail_call = is_unconditional & to_head & tail_callable[target]
    if runs.image.architecture in ("sh4", "powerpc"):
        is_tail_call &= ~((target == source + 1) & runs.walled[target])  # it only skips literals
    is_tail_call[: len(jumps)] |= code.frame[jumps] == Frame.LEAVES
    ties = is_local & ~is_tail_call
    earlier, later = np.minimum(source, target)[ties], np.maximum(source, target)[ties]
    return covered(len(runs), earlier + 1, later + 1)


def _after_unread_switch(runs: Runs, cases: NDArray, evident: NDArray) -> NDArray[np.bool_]:
    """Up to the next evident function, what follows a switch whose table was not read are its cases."""
    code = runs.code
    switches = code.having(Flow.SWITCH)
    was_read = find(distinct(cases[:, 0]), code.address[switches]) >= 0
    unread = runs.holding(switches[~was_read])
    last_unread = np.r_[-1, unread][np.searchsorted(unread, np.arange(len(runs)))]
    function = np.cumsum(evident)
    return (last_unread >= 0) & (function[last_unread] == function)


def _unwind_stubs(runs: Runs, tied: NDArray) -> NDArray[np.bool_]:
    """The clean-up actions and handlers that Visual C++ puts apart from their functions."""
    code = runs.code
    # A handler loads the address of its table, and jumps.
    loaded = np.where(code.flow[runs.last - 1] == Flow.PLAIN, code.target[runs.last - 1], -1)
    loads_table = runs.image.gather(loaded, "u4") >> 4 == _CXX_TABLE_MAGIC
    is_handler = loads_table & (code.flow[runs.last] == Flow.JUMP)
    is_loose = (is_handler | runs.borrowing) & ~tied & ~runs.certain

    # They come in rows; a row that begins right after a function is that function's catch blocks.
    after_loose = np.r_[False, is_loose[:-1]]
    row = np.cumsum(is_loose & (runs.walled | ~after_loose))
    row_is_apart = np.zeros(len(runs) + 1, bool)
    row_is_apart[row[is_loose & (runs.walled | is_handler)]] = True
    return is_loose & row_is_apart[row]
