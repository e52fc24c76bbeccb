"""How the room between held-out known rows and left-out classes is spent. Scores are logarithms."""

from __future__ import annotations

import numpy as np

TAIL, TAIL_ROWS = 0.9, 20
DRIFT = np.log(2)
FEW_ROWS = 12
SHARE_OF_ROOM = 0.75


def trial_offset(known: np.ndarray, known_in_trial: np.ndarray) -> float:
    """Fewer classes give lower scores, so a trial's scores are shifted until its known rows' upper tail matches."""
    if min(len(known), len(known_in_trial)) < TAIL_ROWS:
        return 0.0
    return float(np.quantile(known, TAIL) - np.quantile(known_in_trial, TAIL))


def loosest_threshold(known: np.ndarray, unknown: np.ndarray) -> float | None:
    """Up to the nearest stranger, and at most to twice the usual scores: the next one may be nearer than all these."""
    if not len(known) or not len(unknown):
        return None
    usual = np.quantile(known, 0.95)
    return float(np.clip(unknown.min(), usual, usual + DRIFT))


def class_offsets(sizes: np.ndarray, loosest: float | None, unknown: np.ndarray) -> np.ndarray:
    """What to take off a score, by nearest class.

    A class with far fewer rows than most cannot show its spread, so its fresh members would all score as strangers.
    It is lent some of the room below the left-out classes, where there is any.
    """
    ample = min(np.median(np.repeat(sizes, sizes)), FEW_ROWS)
    if loosest is None or ample <= 1:
        return np.zeros(len(sizes))
    room = max(np.quantile(unknown, 0.1) - loosest, 0)
    return SHARE_OF_ROOM * room * np.maximum(1 - np.log(sizes) / np.log(ample), 0)
