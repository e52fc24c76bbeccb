"""A file with whole pages cut out of it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from kinsift.filetypes.pe import PAGE, rounded_up


class Piece(NamedTuple):
    """What is left of a section between two cuts."""

    skipped: int  # bytes of the section before it
    offset: int  # in the smaller file
    size: int


class Cuts:
    def __init__(self, runs: list[range]) -> None:
        """`runs` are in order. A part of a page at either end stays, so that offsets keep their alignment."""
        self._runs = runs
        self._holes = [range(rounded_up(run.start, PAGE), run.stop - run.stop % PAGE) for run in runs]
        self._removed = list(accumulate(map(len, self._holes), initial=0))

    def moved(self, offset: int) -> int:
        passed = bisect_right(self._holes, offset, key=lambda hole: hole.start)
        unpassed = max(self._holes[passed - 1].stop - offset, 0) if passed else 0
        return offset - self._removed[passed] + unpassed

    def pieces(self, offset: int, size: int) -> Iterator[Piece]:
        """At least one, which begins where the section did."""
        start, end = offset, offset + size
        for hole in self._holes:
            if hole.stop > start and hole.start < end:
                yield Piece(start - offset, self.moved(start), max(hole.start - start, 0))
                start = hole.stop
        if start < end or start == offset:
            yield Piece(start - offset, self.moved(start), end - start)

    def applied(self, view: memoryview) -> bytearray:
        """With zeros for what stays of the runs."""
        content, start = bytearray(), 0
        for run, hole in zip(self._runs, self._holes, strict=True):
            content += view[start : run.start]
            content += bytes(len(run) - len(hole))
            start = run.stop
        return content + view[start:]
