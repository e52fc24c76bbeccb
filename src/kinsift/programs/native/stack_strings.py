"""Text that code builds on the stack from constants, so that it lies nowhere in the data."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import integers, places_in_runs
from kinsift.programs.literals import SHORTEST
from kinsift.programs.native.code import ON_STACK, Code, Flow
from kinsift.programs.native.image import Image

_LONGEST_PAUSE = 24  # instructions between two stores of one string
_TEXT = re.compile(rb"[\t\n\r -~]{%d,}|(?:[\t\n\r -~]\0){%d,}" % (SHORTEST, SHORTEST))


def find_stack_strings(image: Image, code: Code) -> tuple[list[str], NDArray[np.int64]]:
    """Each string, and a row that stores a part of it."""
    rows = np.flatnonzero(code.width > ON_STACK)
    rows = rows[(code.value[rows] >= ord("\t")) & (code.width[rows] <= ON_STACK + 8)]
    if not len(rows):
        return [], rows
    # A buffer may be filled again once a call has used it.
    transfers_before = np.flatnonzero(code.flow >= Flow.CALL).searchsorted(rows)
    is_apart = (np.diff(rows) > _LONGEST_PAUSE) | (np.diff(transfers_before) > 0)
    burst = np.cumsum(np.r_[0, is_apart])

    widths = (code.width[rows] - ON_STACK).astype(np.int64)
    index = places_in_runs(widths)
    rows, burst, widths = (np.repeat(column, widths) for column in (rows, burst, widths))
    significance = index if image.byte_order == "little" else widths - 1 - index
    content = (code.value[rows] >> 8 * significance).astype(np.uint8)
    places = (burst << 34) + code.offset[rows] + index

    # Where stores overlap, the last one counts.
    places, last = np.unique(places[::-1], return_index=True)
    rows, content = rows[::-1][last], content[::-1][last]
    breaks = np.flatnonzero(np.diff(places) > 1) + 1
    rows, content = np.insert(rows, breaks, -1), np.insert(content, breaks, 0xFF)
    # Four letters from a single store are as likely a tag or a number.
    found = [
        match
        for match in _TEXT.finditer(content.tobytes())
        if len(match[0]) > SHORTEST or rows[match.start()] != rows[match.end() - 1]
    ]
    return [match[0].replace(b"\0", b"").decode() for match in found], rows[integers(match.start() for match in found)]
