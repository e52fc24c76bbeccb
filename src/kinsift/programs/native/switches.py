"""Jump tables: where each one leads, and which bytes it takes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, pairs, places_in_runs
from kinsift.programs.native.code import Code, Flow
from kinsift.programs.native.image import Image

_MAX_CASES = 1024


@dataclass(frozen=True)
class Switches:
    cases: NDArray[np.int64]  # (address of the jump, address of a case)
    tables: NDArray[np.int64]  # (start, end)


def read_switches(image: Image, code: Code, starts: NDArray) -> Switches:
    """Read each table for as long as its entries lead to instructions between the function starts around its jump."""
    rows = code.having(Flow.SWITCH)
    rows = rows[code.target[rows] >= 0]
    if not len(rows):
        return Switches(pairs(), pairs())
    jump, table = code.address[rows].astype(np.int64), code.target[rows].astype(np.int64)
    fences = np.r_[0, starts, image.span]
    around = np.searchsorted(starts, jump, "right")
    low, high = fences[around], fences[around + 1]

    # Entries are absolute, or count from the table, or from the GOT or else the image's base.
    origins = [np.full_like(table, -1), table, np.full_like(table, image.global_pointer or 0)]
    width = np.full_like(table, 4)
    origin = np.full_like(table, -1)

    def targets(which: NDArray, index: NDArray, origin: NDArray, width: NDArray) -> NDArray:
        places = table[which] + index * width[which]
        absolute = origin[which] < 0
        found = origin[which] + image.gather(places, "i4")
        if absolute.any():
            found[absolute] = image.offsets(image.gather(places[absolute], f"u{image.word}"))
        return found

    def fits(which: NDArray, found: NDArray) -> NDArray:
        return (found > low[which]) & (found < high[which]) & (code.row_at(found) >= 0)

    probes, index = np.repeat(np.arange(len(rows)), 3), np.tile(np.arange(3), len(rows))
    best = np.zeros_like(table)
    for guess in origins:
        size = np.where(guess < 0, image.word, 4)
        if (best == 3).all():
            break
        score = fits(probes, targets(probes, index, guess, size)).reshape(-1, 3).sum(axis=1)
        better = score > best
        best[better], origin[better], width[better] = score[better], guess[better], size[better]

    referenced = np.r_[distinct(code.targets(code.flow <= Flow.TABLE), table), image.span]
    room = referenced[np.minimum(np.searchsorted(referenced, table, "right"), len(referenced) - 1)] - table
    # Jumps that share a table could otherwise make the work quadratic.
    most = max(8, min(_MAX_CASES, 8 * len(code) // len(rows)))
    counts = np.clip(room // width, 0, most) * (best > 0)
    which, index = np.repeat(np.arange(len(rows)), counts), places_in_runs(counts)
    found = targets(which, index, origin, width)
    good = fits(which, found)
    # A case may have been moved out to a cold part, so only an entry that is not code at all ends the table.
    broken = np.cumsum(code.row_at(found) < 0)
    good &= broken == np.r_[0, broken][np.arange(len(index)) - index]
    ends = table.copy()
    np.maximum.at(ends, which[good], (table[which] + (index + 1) * width[which])[good])
    return Switches(np.column_stack([jump[which[good]], found[good]]), np.column_stack([table, ends])[ends > table])
