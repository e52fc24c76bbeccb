"""Where the sections of a PE file without a header lie in memory, if it is laid out as a file.

In a file each section is shifted from its address by some sectors. Code names addresses, so a stretch's shift is the
one at which those addresses meet its functions or strings. In a dump of the mapped program all shifts are the same.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kinsift._util.arrays import distinct, find
from kinsift.filetypes.pe import PAGE, SECTOR
from kinsift.programs.dumps.landmarks import Places

_WINDOW = 24  # strings that vote together
_FEWEST_HITS = 12
_PADDING = 32  # bytes that are looked at
_MOST_WINDOWS = 128
_FURTHER = SECTOR * np.arange(256)


class Anchor(NamedTuple):
    """Offsets that lie in one section, and what to add for their addresses."""

    first: int
    last: int
    shift: int


def text_anchors(texts: Places, addresses: Places, usual_shift: int, code_shift: int) -> list[Anchor]:
    """`addresses` are those that the program refers to, ascending."""
    windows = texts[: len(texts) // _WINDOW * _WINDOW].reshape(-1, _WINDOW)
    likely_shifts = distinct(code_shift + _FURTHER, usual_shift - _FURTHER, usual_shift + _FURTHER)
    anchors = []
    for window in windows[:: len(windows) // _MOST_WINDOWS + 1]:
        shifts = likely_shifts
        if (find(addresses, window + usual_shift) >= 0).sum() >= _FEWEST_HITS:
            shifts = np.array([usual_shift])
        is_hit = find(addresses, (window + shifts[:, None]).ravel()).reshape(len(shifts), _WINDOW) >= 0
        hits = is_hit.sum(axis=1)
        runner_up, most = np.sort(np.r_[0, hits])[-2:]
        if most >= max(_FEWEST_HITS, 2 * runner_up):
            met = window[is_hit[hits.argmax()]]
            anchors.append(Anchor(int(met[1]), int(met[-2]), int(shifts[hits.argmax()])))
    return anchors


def mapped_copy(data: bytes, anchors: list[Anchor]) -> bytes:
    """The first of `anchors` are the surest. Shifts only grow along a file, so those that disagree are left out."""
    kept: list[Anchor] = []
    for anchor in anchors:
        if all(_agree(*sorted((anchor, other))) for other in kept):
            kept.append(anchor)
    kept.sort()
    parts, start, last, shift = [bytes(max(kept[0].shift, 0))], max(-kept[0].shift, 0), 0, kept[0].shift
    for anchor in kept:
        if anchor.shift != shift:
            end = _section_start(data, last, anchor)
            parts += [data[start:end], bytes(anchor.shift - shift)]
            start, shift = end, anchor.shift
        last = max(last, anchor.last)
    return b"".join([*parts, data[start:]])


def _agree(earlier: Anchor, later: Anchor) -> bool:
    return earlier.shift == later.shift or (earlier.shift < later.shift and earlier.last <= later.first)


def _section_start(data: bytes, earliest: int, anchor: Anchor) -> int:
    """A section begins a page, and follows padding."""
    pages = range(earliest + -(earliest + anchor.shift) % PAGE, anchor.first + 1, PAGE)
    return max(pages, key=lambda page: data[page - _PADDING : page].count(0), default=anchor.first)
