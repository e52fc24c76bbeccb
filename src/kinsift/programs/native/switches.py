"""Jump tables: where each one leads, and which bytes it takes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, pairs, places_in_runs
from kinsift.programs.description import Operation
from kinsift.programs.native.code import Code, Flow
from kinsift.programs.native.image import Image

ENTRIES_ARE_CASES = 1 << 8  # in place of a scale: the jump goes into a row of jumps
_MAX_CASES = 1024
_PROBES = 3
_BOUND_WITHIN = 12  # instructions before the jump


@dataclass(frozen=True)
class Switches:
    cases: NDArray[np.int64]  # (address of the jump, address of a case)
    tables: NDArray[np.int64]  # (start, end)


def read_switches(image: Image, code: Code, starts: NDArray) -> Switches:
    """Read each table for as long as its entries lead to instructions between the function starts around its jump.

    Where a decoder knows a table's layout, the jump's `value` is what an entry is multiplied by, negated if entries
    have a sign. Where it is 0, the entries are words, and the layout that fits best is taken.
    """
    rows = code.having(Flow.SWITCH)
    rows = rows[code.target[rows] >= 0]
    if not len(rows):
        return Switches(pairs(), pairs())
    tables = _Tables(image, code, rows, starts)
    fitting = tables.choose_layouts()
    counts = tables.most_entries() * fitting
    which, index = np.repeat(np.arange(len(rows)), counts), places_in_runs(counts)
    found = tables.cases(which, index, tables.origin, tables.width)
    # A case may have been moved out to a cold part, so only an entry that is not code at all ends the table.
    broken = np.cumsum(~tables.is_instruction(found))
    good = tables.fit(which, found) & (broken == np.r_[0, broken][np.arange(len(index)) - index])
    which, index, found = which[good], index[good], found[good]
    ends = tables.start.copy()
    np.maximum.at(ends, which, tables.start[which] + (index + 1) * tables.width[which])
    is_data = (ends > tables.start) & (tables.scale != ENTRIES_ARE_CASES)
    return Switches(np.column_stack([tables.jump[which], found]), np.column_stack([tables.start, ends])[is_data])


def bounds_checked(code: Code, rows: NDArray) -> NDArray[np.int64]:
    """How many cases the comparison before each jump lets through, or 0."""
    counts = np.zeros(len(rows), np.int64)
    for distance in range(_BOUND_WITHIN, 0, -1):
        before = np.maximum(rows - distance, 0)
        compares = (code.operation[before] == Operation.COMPARE) | (code.flow[before] == Flow.BRANCH)
        compares &= (code.value[before] > 0) & (code.value[before] < _MAX_CASES)
        counts[compares] = code.value[before[compares]] + 1
    return counts


class _Tables:
    def __init__(self, image: Image, code: Code, rows: NDArray, starts: NDArray) -> None:
        self.image, self.code, self.rows = image, code, rows
        self.jump, self.start = code.address[rows].astype(np.int64), code.target[rows].astype(np.int64)
        fences = np.r_[0, starts, image.span]
        around = np.searchsorted(starts, self.jump, "right")
        self.low, self.high = fences[around], fences[around + 1]
        self._before_code = int(code.address[0]) - 1
        self._is_start = np.zeros(int(code.address[-1]) - self._before_code + 2, bool)  # False at both ends
        self._is_start[code.address - self._before_code] = True
        self.scale = code.value[rows]
        self.origin = np.where(self.scale != 0, code.offset[rows], -1).astype(np.int64)
        self.width = np.where(self.scale != 0, np.maximum(code.width[rows], 1), 4).astype(np.int64)

    def cases(self, which: NDArray, index: NDArray, origin: NDArray, width: NDArray) -> NDArray[np.int64]:
        """Where entry `index` of table `which` leads. An origin of -1 means that entries are absolute."""
        image, origin, width, scale = self.image, origin[which], width[which], self.scale[which]
        places = self.start[which] + index * width
        found = origin + image.gather(places, "i4")
        if (wide := width == 8).any():
            found[wide] = origin[wide] + image.gather(places[wide], "i8")
        absolute = origin < 0
        for size in set(width[absolute].tolist()) & {4, 8}:
            rows = np.flatnonzero(absolute & (width == size))
            found[rows] = image.offsets(image.gather(places[rows], f"u{size}"))
        if scale.any():
            for size in (1, 2):
                for kind, chosen in (("u", scale > 0), ("i", scale < 0)):
                    rows = np.flatnonzero(chosen & (width == size))
                    found[rows] = origin[rows] + np.abs(scale[rows]) * image.gather(places[rows], f"{kind}{size}")
            found = np.where(scale == ENTRIES_ARE_CASES, places, found)
        return found

    def fit(self, which: NDArray, found: NDArray) -> NDArray[np.bool_]:
        return (found > self.low[which]) & (found < self.high[which]) & self.is_instruction(found)

    def is_instruction(self, addresses: NDArray) -> NDArray[np.bool_]:
        return self._is_start.take(addresses - self._before_code, mode="clip")

    def choose_layouts(self) -> NDArray[np.bool_]:
        """Entries are absolute, or count from the table, or from the GOT or else the image's base. Which tables fit."""
        count = len(self.rows)
        probes, index = np.repeat(np.arange(count), _PROBES), np.tile(np.arange(_PROBES), count)
        best = np.where(self.scale != 0, _PROBES, 0)
        loaded = self.code.width[self.rows]
        is_traced = (loaded == 4) | (loaded == 8)
        traced = np.where(is_traced, self.code.offset[self.rows], -1)
        origins = [np.full(count, -1), self.start, np.full(count, self.image.global_pointer or 0)]
        for origin in [*origins, traced] if is_traced.any() else origins:
            if (best == _PROBES).all():
                break
            width = np.where(is_traced, loaded, np.where(origin < 0, self.image.word, 4))
            score = self.fit(probes, self.cases(probes, index, origin, width)).reshape(-1, _PROBES).sum(axis=1)
            better = score > best
            best[better], self.origin[better], self.width[better] = score[better], origin[better], width[better]
        return best > 0

    def most_entries(self) -> NDArray[np.int64]:
        """A table ends before the next thing that is referred to. Narrow entries all look right, so need more."""
        code = self.code
        referenced = np.r_[distinct(code.targets(code.flow <= Flow.TABLE), self.start), self.image.span]
        following = np.minimum(np.searchsorted(referenced, self.start, "right"), len(referenced) - 1)
        # Jumps that share a table could otherwise make the work quadratic.
        most = max(8, min(_MAX_CASES, 8 * len(code) // len(self.rows)))
        counts = np.clip((referenced[following] - self.start) // self.width, 0, most)
        narrow = np.flatnonzero(self.scale)
        if not len(narrow):
            return counts
        checked = bounds_checked(code, self.rows[narrow])
        # Without a comparison, a table among the code ends where the code goes on.
        resumes = np.r_[code.address, self.image.span][code.row_from(self.start[narrow])]
        among_code = self.image.is_code(self.start[narrow])
        unchecked = np.where(among_code, (resumes - self.start[narrow]) // self.width[narrow], 8)
        counts[narrow] = np.minimum(counts[narrow], np.where(checked > 0, checked, unchecked))
        return counts
