"""Long stretches of a file that repeat one pattern, or that are random."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kinsift.filetypes.pe import PAGE

SHORTEST_REPETITION = 1 << 20
SHORTEST_NOISE = 16 << 20
_LONGEST_PERIOD = 1 << 16
_STEP = SHORTEST_REPETITION // 4
_PROBE = 1024
# Of a page of random bytes, 16 +- 4 are zero and 2,048 +- 32 have the top bit.
_MOST_ZEROS, _MOST_IMBALANCE = 48, 220
_PAGES_AT_ONCE = 256


def repetitions(data: bytes) -> Iterator[range]:
    """In order, and exact to the byte."""
    view, reached, place = memoryview(data), 0, 0
    while place + _STEP <= len(data):
        period = data.find(view[place : place + _PROBE], place + 1, place + _LONGEST_PERIOD + _PROBE) - place
        if period > 0 and data.startswith(view[place + period : place + _STEP], place):
            run = range(_run_start(data, place, period, reached), _run_end(data, place, period))
            if len(run) >= SHORTEST_REPETITION:
                yield run
                reached = run.stop
            place = run.stop
        else:
            place += _STEP


def _differences(data: bytes, start: int, stop: int, period: int) -> np.ndarray:
    memory = np.frombuffer(data, np.uint8)
    return start + np.flatnonzero(memory[start:stop] != memory[start + period : stop + period])


def _run_start(data: bytes, place: int, period: int, earliest: int) -> int:
    earliest = max(earliest, place - _STEP - _LONGEST_PERIOD)
    return int(_differences(data, earliest, place, period).max(initial=earliest - 1)) + 1


def _run_end(data: bytes, place: int, period: int) -> int:
    view, last = memoryview(data), len(data) - period
    for start in range(place, last, _STEP):
        stop = min(start + _STEP, last)
        if not data.startswith(view[start + period : stop + period], start):
            return int(_differences(data, start, stop, period)[0]) + period
    return len(data)


def noise(data: bytes, within: range) -> list[range]:
    """In order, and in whole pages."""
    first, stop = -(-within.start // PAGE), within.stop // PAGE
    if (stop - first) * PAGE < SHORTEST_NOISE:
        return []
    pages = np.frombuffer(data, np.uint8, (stop - first) * PAGE, first * PAGE).reshape(-1, PAGE)
    is_random = np.concatenate(
        [_are_random(pages[row : row + _PAGES_AT_ONCE]) for row in range(0, len(pages), _PAGES_AT_ONCE)]
    )
    edges = PAGE * (first + np.flatnonzero(np.diff(is_random, prepend=False, append=False)))
    return [range(start, end) for start, end in edges.reshape(-1, 2).tolist() if end - start >= SHORTEST_NOISE]


def _are_random(pages: np.ndarray) -> np.ndarray:
    def count(mask: np.ndarray) -> np.ndarray:
        return np.bitwise_count(mask.view(np.uint64)).sum(axis=1, dtype=np.int32)

    return (count(pages == 0) <= _MOST_ZEROS) & (np.abs(count(pages >= 0x80) - PAGE // 2) <= _MOST_IMBALANCE)
