"""Farthest-first traversal (Gonzalez, 1985): each new centre is the point that lies farthest from its own.

A new centre takes points only from the cell that it came from. So the distances are upper bounds, and the cost is
about n log n.
"""

from __future__ import annotations

import heapq

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def farthest_first(points: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Up to `most` centres, beginning with point 0.

    Also returns how far each was from its centre when it was chosen, and how far every point is from its own in the
    end. Distances are squared.
    """
    members = np.arange(len(points))  # each cell owns a stretch of it
    gaps = np.full(len(points), np.inf)
    centres, radii = [0], [np.inf]
    _take_over(points, members, gaps, 0)
    farthest = int(np.argmax(gaps))
    cells = [(-gaps[farthest], farthest, 0, len(points))]  # a heap, with the widest cell first
    while len(centres) < most and cells[0][0] < 0:
        _, centre, start, end = heapq.heappop(cells)
        centres.append(centre)
        radii.append(gaps[centre])
        middle = start + _take_over(points, members[start:end], gaps, centre)
        for first, last in ((start, middle), (middle, end)):
            farthest = members[first + np.argmax(gaps[members[first:last]])]
            heapq.heappush(cells, (-gaps[farthest], farthest, first, last))
    return np.array(centres), np.array(radii), gaps


@njit(cache=True, fastmath={"reassoc"})
def _take_over(points: np.ndarray, members: np.ndarray, gaps: np.ndarray, centre: int) -> int:
    """Move to the front the members that are nearer to `centre` than to their own. Returns how many they are."""
    taken = 0
    for place in range(len(members)):
        member = members[place]
        gap = np.float32(0)
        for column in range(points.shape[1]):
            difference = points[member, column] - points[centre, column]
            gap += difference * difference
        if gap < gaps[member]:
            gaps[member] = gap
            members[place], members[taken] = members[taken], member
            taken += 1
    return taken
