"""From the places that a program names to the provenance of all its functions.

A linker keeps each unit's code together, and a library never calls the program that uses it, but for its main function.
So a few named places tell whose the functions between them are.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import covered, distinct_pairs, find, integers, pairs
from kinsift.programs.library_names import library_names
from kinsift.programs.program import Program, Provenance

_UNNAMED = -1
_LONGEST_GAP = 16  # functions between two of a library's, that are taken for the library's too
_LONGEST_STRETCH = 128  # of functions, that marks which may stray vouch for
_ROUNDS = 8  # of following the calls of libraries
_LONGEST_CHAIN = 16  # of calls that is followed from the program's own code
_FEWEST_CALLERS = 2  # that pass a library's provenance on; a main function has one


@dataclass(frozen=True)
class Marks:
    """What a program says of places in its code."""

    runtime: str
    places: NDArray[np.int64]
    units: list[str]  # for each place
    unit_ends: NDArray[np.int64] = field(default_factory=integers)  # the last function of some of the units
    outliers: NDArray[np.int64] = field(default_factory=pairs)  # (function that lies apart, one of the same unit)
    may_stray: bool = False  # whether a mark can lie in another unit, as a method that several classes share does


def with_units(program: Program, starts: NDArray[np.int64], marks: Marks) -> Program:
    """`starts` are the places of the program's functions."""
    names = sorted(set(marks.units))
    whose = np.array([*(library_names().whose(marks.runtime, name) for name in names), Provenance.UNTOLD], np.uint8)
    # How many units have ended before each function.
    ended = np.sort(marks.unit_ends).searchsorted(starts)
    units = _marked_units(starts, marks, names, whose)
    units = _filled_within_units(units, ended, marks.may_stray)
    is_library = whose[units] > Provenance.OWN
    is_other = (units != _UNNAMED) & ~is_library
    found = _called_by_libraries(program, is_library, is_other, ended)
    found |= _unused_gaps(program, found, is_other, find(starts, marks.unit_ends))
    inferred = found & ~is_library & ~_serving_others(program, found)
    units[inferred] = units[_nearest(is_library)[inferred]]
    outliers = find(starts, marks.outliers.ravel()).reshape(-1, 2)
    apart, home = outliers[(outliers >= 0).all(axis=1)].T
    units[apart] = units[home]
    packages = tuple(map([*names, ""].__getitem__, units.tolist()))
    return replace(program, provenance=whose[units], packages=packages, runtime=marks.runtime)


def _marked_units(starts: NDArray[np.int64], marks: Marks, names: list[str], whose: NDArray) -> NDArray[np.int64]:
    """A place between functions marks the next one. The last mark counts, and of those on one place a library's."""
    numbers = {name: number for number, name in enumerate(names)}
    claims = integers(map(numbers.__getitem__, marks.units))
    order = np.lexsort([whose[claims], marks.places])
    units = np.full(len(starts) + 1, _UNNAMED)
    units[starts.searchsorted(marks.places[order])] = claims[order]
    return units[:-1]


def _filled_within_units(units: NDArray[np.int64], ended: NDArray[np.int64], may_stray: bool) -> NDArray[np.int64]:
    """A unit holds what lies between two of its marks, and between its last mark and its end."""
    before, after = _neighbours(units != _UNNAMED)
    unit_before, unit_after = np.append(units, _UNNAMED)[before], np.append(units, _UNNAMED)[after]
    ended_after = np.append(ended, ended[-1])[after]
    is_between = unit_before == unit_after
    is_before_end = (ended[before] == ended) & (ended < ended_after)
    if may_stray:
        is_between &= (ended[before] == ended_after) & (after - before <= _LONGEST_STRETCH)
        is_before_end &= ended.searchsorted(ended, "right") - before <= _LONGEST_STRETCH
    return np.where(is_between | is_before_end, unit_before, units)


def _called_by_libraries(
    program: Program, is_library: NDArray[np.bool_], is_other: NDArray[np.bool_], ended: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """The libraries' functions, with the unnamed ones that they call or that lie close between theirs."""
    callers, callees = distinct_pairs(*program.calls.T).T
    sure = is_library
    for _ in range(_ROUNDS):
        library_callers = np.bincount(callees, sure[callers] & (callers != callees), len(sure)) * ~is_other
        sure = sure | (library_callers >= _FEWEST_CALLERS)
        before, after = _neighbours(sure)
        is_amid = (before >= 0) & (after < len(sure))
        sure = sure | (library_callers > 0) & is_amid
        sure = sure | _short_gaps(sure, is_other, ended)
    return sure


def _unused_gaps(
    program: Program, is_library: NDArray[np.bool_], is_other: NDArray[np.bool_], unit_ends: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Unnamed stretches between libraries' functions, of which the program's own code leads to less than half."""
    before, after = _neighbours(is_library)
    gaps = before + 1
    holds_other = np.bincount(gaps, is_other) > 0
    is_doubtful = ~is_library & (before >= 0) & (after < len(after)) & ~holds_other[gaps]
    reached = ~is_library & ~is_doubtful
    reached[np.r_[program.exported, unit_ends[unit_ends >= 0]]] = True
    users, used = _uses(program).T
    for _ in range(_LONGEST_CHAIN):
        reached[used[reached[users] & ~is_library[users]]] = True
    used_share = np.bincount(gaps, reached & is_doubtful) / np.bincount(gaps, is_doubtful).clip(1)
    return is_doubtful & (used_share[gaps] < 0.5)


def _serving_others(program: Program, is_library: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Functions with text that only other code than libraries' calls. They may be a small unit of the authors'."""
    callers, callees = program.calls.T
    is_serving = np.zeros(len(is_library), bool)
    is_serving[callees[~is_library[callers]]] = True
    is_serving[callees[is_library[callers] & (callers != callees)]] = False
    return is_serving & (np.bincount(program.string_uses[:, 0], minlength=len(is_library)) > 0)


def _uses(program: Program) -> NDArray[np.int64]:
    """(function, one that it calls or whose address it takes)."""
    rows, taken = (program.description.taken if program.description else pairs()).T
    takers = program.bounds.searchsorted(rows, "right") - 1
    return distinct_pairs(np.r_[program.calls[:, 0], takers], np.r_[program.calls[:, 1], taken].astype(np.int32))


def _short_gaps(sure: NDArray[np.bool_], is_other: NDArray[np.bool_], ended: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Those that hold no mark of another unit, and no whole unit."""
    rows = np.flatnonzero(sure)
    first, last = rows[:-1], rows[1:]
    others = np.cumsum(is_other)
    is_short = (last - first <= _LONGEST_GAP + 1) & (others[last] == others[first]) & (ended[last] - ended[first] < 2)
    return covered(len(sure), first[is_short], last[is_short])


def _neighbours(chosen: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each row, the last chosen one up to it or -1, and the first from it on or the number of rows."""
    rows = np.arange(len(chosen))
    before = np.maximum.accumulate(np.where(chosen, rows, -1))
    after = np.minimum.accumulate(np.where(chosen, rows, len(rows))[::-1])[::-1]
    return before, after


def _nearest(chosen: NDArray[np.bool_]) -> NDArray[np.int64]:
    before, after = _neighbours(chosen)
    return np.where(before >= 0, before, after)
