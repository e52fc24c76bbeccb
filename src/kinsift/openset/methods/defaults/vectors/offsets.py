"""What small classes are lent: support, and the room between known rows and left-out classes. Scores are logarithms."""

from __future__ import annotations

import numpy as np

from kinsift._util.arrays import rows_by_label

TAIL, TAIL_ROWS = 0.9, 20
SHARED_WITH_STRANGERS = 1 / 3
USUAL = 0.95
DRIFT = np.log(2)
FEW_ROWS, SMALL_CLASS = 12, 50
SHARE_OF_ROOM = 0.75  # for a class of one or two rows
STRANGERS_RISKED = 0.03  # the share that scarce classes would name, were strangers spread evenly over the classes
FEWEST_PASSED, MOST_PASSED = 0.1, 0.25  # of the strangers that are nearest to such a class
BOOST_POWER, GREATEST_BOOST = 1.6, 4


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
    offsets = offsets.clip(0, room)
    ample = _ample_size(sizes)
    if not (is_scarce := sizes < ample).any():
        return offsets
    scarcity = 1 - np.log(sizes.clip(2)) / np.log(ample)
    passed = np.clip(STRANGERS_RISKED / is_scarce.mean(), FEWEST_PASSED, MOST_PASSED)
    wide_room = max(np.quantile(unknown, passed) - loosest, 0)
    # One or two rows show nothing of a class's spread, and the trees give them all the space on their side.
    lent = np.where(sizes > 2, wide_room * np.minimum(3 * scarcity, 1), SHARE_OF_ROOM * room * scarcity)
    return np.maximum(offsets, lent)


def class_boosts(sizes: np.ndarray) -> np.ndarray:
    """What each class's support is multiplied by. Few rows win few trees and neighbours, even among their own kin."""
    return np.clip((_ample_size(sizes) / sizes) ** BOOST_POWER, 1, GREATEST_BOOST)


def _ample_size(sizes: np.ndarray) -> float:
    """Where most classes are small, none is at a disadvantage."""
    return min(float(np.median(np.repeat(sizes, sizes))), FEW_ROWS)
