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
_FEWEST_EXPORTS = 20  # that show a file to be a library itself
_FEWEST_IN_A_ROW = 32  # marks that show the body of a compiled library
_ROUNDS = 8  # of following the calls of libraries
_LONGEST_CHAIN = 64  # of calls that is followed from the program's own code
_FEWEST_CALLERS = 2  # that pass a library's provenance on; a main function has one


@dataclass(frozen=True)
class Marks:
    """What a program says of places in its code."""

    runtime: str
    places: NDArray[np.int64]
    units: list[str]  # for each place
    unit_ends: NDArray[np.int64] = field(default_factory=integers)  # the last function of some of the units
    outliers: NDArray[np.int64] = field(default_factory=pairs)  # (function that lies apart, one of the same unit)
    # For marks that point to methods, and so can stray into other units: the most functions that two vouch for.
    # Other marks lie amid their unit's code, and name the next function.
    reach: int | None = None


class _Units:
    """Each function's unit, as far as it is known."""

    def __init__(self, program: Program, starts: NDArray[np.int64], marks: Marks) -> None:
        self._program, self._names = program, sorted(set(marks.units))
        whose = (library_names().whose(marks.runtime, name) for name in self._names)
        self._whose = np.array([*whose, Provenance.UNTOLD], np.uint8)
        self.numbers = self._marked(starts, marks)
        # A library's own file is its authors' code, so that a user can train on it.
        exports = program.exported[self.numbers[program.exported] != _UNNAMED]
        if len(exports) >= _FEWEST_EXPORTS and self.is_library[exports].mean() > 0.9:
            self._whose[:] = Provenance.UNTOLD

    def _marked(self, starts: NDArray[np.int64], marks: Marks) -> NDArray[np.int64]:
        """Of a function's marks the last counts, and of those on one place a library's."""
        numbers = {name: number for number, name in enumerate(self._names)}
        claims = integers(map(numbers.__getitem__, marks.units))
        order = np.lexsort((self._whose[claims], marks.places))
        places = marks.places[order]
        units = np.full(len(starts) + 1, _UNNAMED)
        units[starts.searchsorted(places) if marks.reach is None else find(starts, places)] = claims[order]
        return units[:-1]

    @property
    def is_library(self) -> NDArray[np.bool_]:
        return self._whose[self.numbers] > Provenance.OWN

    @property
    def is_other(self) -> NDArray[np.bool_]:
        """What must not be taken for a library's: other units, what lies between two, and what the file offers."""
        is_named = self.numbers != _UNNAMED
        is_in_other_unit = np.append(is_named & ~self.is_library, False)
        before, after = _neighbours(is_named)
        is_other = is_in_other_unit[before] & is_in_other_unit[after]
        is_other[self._program.exported] = True
        return is_other & ~self.is_library

    def add_to_libraries(self, found: NDArray[np.bool_]) -> None:
        """Each joins the last library before it, or else the first."""
        is_library = self.is_library
        inferred = found & ~is_library & ~_serving_others(self._program, found)
        before, after = _neighbours(is_library)
        self.numbers[inferred] = self.numbers[np.where(before >= 0, before, after)[inferred]]

    def described(self, runtime: str | None) -> Program:
        packages = tuple(map([*self._names, ""].__getitem__, self.numbers.tolist()))
        return replace(self._program, provenance=self._whose[self.numbers], packages=packages, runtime=runtime)


def with_units(program: Program, starts: NDArray[np.int64], marks: Marks) -> Program:
    """For a language that keeps each unit's code in one piece. `starts` are the places of the program's functions."""
    units = _Units(program, starts, marks)
    ended = np.sort(marks.unit_ends).searchsorted(starts)  # how many units end before each function
    units.numbers = _filled_within_units(units.numbers, ended, marks.reach)
    found = _called_by_libraries(program, units.is_library, units.is_other, ended)
    found |= _unused_gaps(program, found, units.is_other, np.isin(starts, marks.unit_ends))
    units.add_to_libraries(found)
    outliers = find(starts, marks.outliers.ravel()).reshape(-1, 2)
    apart, home = outliers[(outliers >= 0).all(axis=1)].T
    units.numbers[apart] = units.numbers[home]
    described = units.described(marks.runtime)
    offered = program.exported[described.provenance[program.exported] == Provenance.UNTOLD]
    described.provenance[offered] = Provenance.OWN
    return described


def with_scattered_units(program: Program, starts: NDArray[np.int64], marks: Marks) -> Program:
    """For C++, whose libraries' inline methods lie among the authors' code. Only many in a row vouch for the gaps."""
    units = _Units(program, starts, marks)
    callers, callees = program.calls.T
    is_marked, is_other = units.is_library, units.is_other
    found = is_marked.copy()
    found[callees[is_marked[callers] & ~is_other[callees]]] = True
    joined = found | _short_gaps(found, is_other, np.zeros(len(starts), np.int64))
    runs = np.cumsum(~joined)
    is_dense = np.bincount(runs, is_marked) >= _FEWEST_IN_A_ROW
    units.add_to_libraries(joined & is_dense[runs])
    return units.described(None)


def _filled_within_units(units: NDArray[np.int64], ended: NDArray[np.int64], reach: int | None) -> NDArray[np.int64]:
    """A unit holds what lies between two of its marks, and between its last mark and its end."""
    before, after = _neighbours(units != _UNNAMED)
    unit_before, unit_after = np.append(units, _UNNAMED)[before], np.append(units, _UNNAMED)[after]
    ended_after = np.append(ended, ended[-1])[after]
    is_between = unit_before == unit_after
    is_before_end = (ended[before] == ended) & (ended < ended_after)
    if reach is not None:
        is_between &= (ended[before] == ended_after) & (after - before <= reach)
        is_before_end &= ended.searchsorted(ended, "right") - before <= reach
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
    program: Program, is_library: NDArray[np.bool_], is_other: NDArray[np.bool_], roots: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Unnamed stretches between libraries' functions, of which the program's own code leads to less than half."""
    before, after = _neighbours(is_library)
    gaps = before + 1
    holds_other = np.bincount(gaps, is_other) > 0
    is_doubtful = ~is_library & (before >= 0) & (after < len(after)) & ~holds_other[gaps]
    reached = reached_from(program, (roots | ~is_doubtful) & ~is_library, ~is_library)
    used_share = np.bincount(gaps, reached & is_doubtful) / np.bincount(gaps, is_doubtful).clip(1)
    return is_doubtful & (used_share[gaps] < 0.5)


def _serving_others(program: Program, is_library: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Functions with text that only other code than libraries' calls. They may be a small unit of the authors'."""
    callers, callees = program.calls.T
    is_serving = np.zeros(len(is_library), bool)
    is_serving[callees[~is_library[callers]]] = True
    is_serving[callees[is_library[callers] & (callers != callees)]] = False
    return is_serving & (np.bincount(program.string_uses[:, 0], minlength=len(is_library)) > 0)


def reached_from(
    program: Program, roots: NDArray[np.bool_], passable: NDArray[np.bool_] | None = None
) -> NDArray[np.bool_]:
    """The functions that chains of calls and taken addresses lead to, through the passable ones."""
    rows, taken = (program.description.taken if program.description else pairs()).T
    takers = program.bounds.searchsorted(rows, "right") - 1
    users, used = np.r_[program.calls[:, 0], takers], np.r_[program.calls[:, 1], taken]
    if passable is not None:
        users, used = users[passable[users]], used[passable[users]]
    reached = roots.copy()
    for _ in range(_LONGEST_CHAIN):
        is_followed = reached[users]
        reached[used[is_followed]] = True
        users, used = users[~is_followed], used[~is_followed]
    return reached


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
