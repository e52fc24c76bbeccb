"""How the room between held-out known rows and left-out classes is spent. Scores are logarithms."""

from __future__ import annotations

import numpy as np

from kinsift._util.arrays import rows_by_label

TAIL, TAIL_ROWS = 0.9, 20
SHARED_WITH_STRANGERS = 1 / 3
USUAL = 0.95
DRIFT = np.log(2)
FEW_ROWS, SMALL_CLASS = 12, 50
SHARE_OF_ROOM = 0.75


def trial_offset(known: np.ndarray, known_in_trial: np.ndarray) -> float:
    """What to add to the strangers' scores of a trial, told by the upper tail of its known rows'.

    Fewer rows raise all scores alike. Fewer classes lower those of known rows, but those of strangers far less.
    """
    if min(len(known), len(known_in_trial)) < TAIL_ROWS:
        return 0.0
    difference = float(np.quantile(known, TAIL) - np.quantile(known_in_trial, TAIL))
    return min(difference, SHARED_WITH_STRANGERS * difference)


def loosest_threshold(known: np.ndarray, unknown: np.ndarray) -> float | None:
    """Up to the nearest stranger, and at most to twice the usual scores: the next one may be nearer than all these."""
    if not len(known) or not len(unknown):
        return None
    usual = np.quantile(known, USUAL)
    return float(np.clip(unknown.min(), usual, usual + DRIFT))


def class_offsets(
    sizes: np.ndarray, scores: np.ndarray, classes: np.ndarray, loosest: float | None, unknown: np.ndarray
) -> np.ndarray:
    """What to take off a score, by nearest class. `scores` are of held-out rows that were rightly given `classes`.

    The members of a small class score higher than others, and many would be taken for strangers. So it is lent some of
    the room below the left-out classes, where there is any: as much as its held-out rows need or, if it has too few to
    show its spread, the more the fewer they are. A large class gets none, because it also attracts many strangers.
    """
    offsets = np.zeros(len(sizes))
    if loosest is None:
        return offsets
    room = max(np.quantile(unknown, 0.1) - loosest, 0)
    for rows in rows_by_label(classes) if len(classes) else []:
        if sizes[label := classes[rows[0]]] < SMALL_CLASS:
            offsets[label] = np.quantile(scores[rows], USUAL, method="higher") - loosest
    ample = min(np.median(np.repeat(sizes, sizes)), FEW_ROWS)
    if ample > 1:
        # A lone row shows nothing of its class's spread, so it is lent no more than a pair.
        scarcity = 1 - np.log(sizes.clip(2)) / np.log(ample)
        offsets = np.maximum(offsets, SHARE_OF_ROOM * room * scarcity)
    return offsets.clip(0, room)
