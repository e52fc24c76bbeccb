"""Copies of known libraries that were pasted into a script.

Only some of a copy's functions are known by hash: others are too short, or differ in this version. But a copy is one
stretch of text, so whatever lies between its known functions is the library's too.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift.kinship.common.knowledge import NOT_KNOWN, POPULAR
from kinsift.kinship.common.marks import Marks

_FEWEST_KNOWN = 10  # functions; fewer are a snippet, or chance
_MARGIN = 2  # a library's head and tail, with its constants and exports, differ in every version
_LONGEST_GAP = 40  # functions between two known ones


def pasted_functions(marks: Marks) -> NDArray[np.bool_]:
    return in_stretches(marks.of_functions, marks.is_hashed & (marks.of_functions == NOT_KNOWN))


def in_stretches(components: NDArray[np.uint16], is_unknown: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A stretch reaches out on both sides over short and known functions, and over a few unknown ones."""
    is_pasted = np.zeros(len(components), bool)
    stops = np.concatenate([[-1], np.flatnonzero(is_unknown), [len(components)]])
    for library in np.unique(components[components > POPULAR]):
        known = np.flatnonzero(components == library)
        for stretch in np.split(known, np.flatnonzero(np.diff(known) > _LONGEST_GAP) + 1):
            if len(stretch) >= _FEWEST_KNOWN:
                before = stops[max(stops.searchsorted(stretch[0]) - 1 - _MARGIN, 0)]
                after = stops[min(stops.searchsorted(stretch[-1]) + _MARGIN, len(stops) - 1)]
                is_pasted[before + 1 : after] = True
    return is_pasted
