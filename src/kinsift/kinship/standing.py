"""Where a token stands in its program, in one byte: how near its function is to the top of the calls.

A library does not call its users. So the authors' functions are the ones from which the longest chains of calls lead.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kinsift.programs.program import Program

LOWEST, HIGHEST = 2, 255  # 0 and 1 say that a row was made before tokens had a standing
_STEPS_PER_DOUBLING = 12
_LONGEST_CHAIN = 64


def function_standings(program: Program, own: NDArray[np.bool_]) -> NDArray[np.int64]:
    """For each own function, `HIGHEST` less the logarithm of its rank among them. Equals share their mean rank."""
    heights = _heights(program)
    counts = np.bincount(heights[own], minlength=_LONGEST_CHAIN + 1)
    higher = counts.sum() - np.cumsum(counts)
    ranks = np.maximum(higher + (counts + 1) / 2, 1)
    standings = HIGHEST - np.rint(_STEPS_PER_DOUBLING * np.log2(ranks)).astype(np.int64)
    return standings.clip(LOWEST)[heights]


def ranks_of(standings: np.ndarray) -> np.ndarray:
    """From 1, for the topmost function."""
    return 2.0 ** ((HIGHEST - standings) / _STEPS_PER_DOUBLING)


def string_standings(strings: np.ndarray) -> NDArray[np.int64]:
    """Strings that no function refers to stand in the order of the file. They are given by number, with repeats."""
    distinct, places = np.unique(strings, return_inverse=True)
    return LOWEST + places * (HIGHEST + 1 - LOWEST) // max(len(distinct), 1)


def _heights(program: Program) -> NDArray[np.int64]:
    """The longest chain of calls from each function. Functions that call one another count as one."""
    edges, count = program.calls, len(program.addresses)
    if program.description is not None:
        sites, taken = program.description.taken.T
        edges = np.vstack([edges, np.column_stack([program.bounds.searchsorted(sites, "right") - 1, taken])])
    if not len(edges):
        return np.zeros(count, np.int64)
    graph = sparse.csr_array((np.ones(len(edges), bool), tuple(edges.T)), (count, count))
    circle_count, circles = connected_components(graph, connection="strong")
    callers, callees = (circles[side] for side in graph.nonzero())
    leads_out = callers != callees
    callers, callees = callers[leads_out], callees[leads_out]
    heights = np.zeros(circle_count, np.int64)
    for height in range(1, _LONGEST_CHAIN + 1):
        if not len(callers):
            break
        heights[callers] = height
        leads_on = heights[callees] == height
        callers, callees = callers[leads_on], callees[leads_on]
    return heights[circles]
