"""Equal code in front of different data.

Where two files hold the same code, and each more unread data of its own than code, the code is a loader. Whose payload
it carries cannot be told.
"""

from __future__ import annotations

import numpy as np

from kinsift.kinship.matching.token_index import TokenIndex
from kinsift.kinship.token_sets import CHANNEL_SHIFT, FUNCTION_CHANNEL, UNREAD_CHANNEL, TokenSet, steps_of
from kinsift.programs.unread import BYTES_PER_MARK

SMALLEST_PAYLOAD = 8 << 10  # bytes; less is a configuration or a signature
EQUAL_SHARE = 0.9  # of each one's functions
_BYTES_PER_FUNCTION = 256  # about, since a row does not hold sizes
_MOST_RELATIVES = 16


def is_loader_only(query: TokenSet, row: int, index: TokenIndex, classes: np.ndarray) -> bool:
    """Whether the query has that row's code and other data, unless that is how its class's own rows vary."""
    known = TokenSet.of(index.sets, row)
    if not differ_in_unread_data(query, known):
        return False
    rows = np.flatnonzero(classes == classes[row])
    nearby = rows[np.argsort(np.abs(rows - row), kind="stable")[1 : _MOST_RELATIVES + 1]]
    return not any(differ_in_unread_data(known, TokenSet.of(index.sets, each)) for each in nearby)


def differ_in_unread_data(first: TokenSet, second: TokenSet) -> bool:
    *data, same_data = _counts(first, second, UNREAD_CHANNEL)
    unread = (min(data) - same_data) * BYTES_PER_MARK
    if unread < SMALLEST_PAYLOAD:
        return False
    *functions, same_functions = _counts(first, second, FUNCTION_CHANNEL)
    return same_functions >= EQUAL_SHARE * max(functions) and unread > max(functions) * _BYTES_PER_FUNCTION


def _counts(first: TokenSet, second: TokenSet, channel: int) -> tuple[int, int, int]:
    """About how many tokens of the channel each had before sampling, and how many of them both."""
    parts = [each.in_channel(channel) for each in (first, second)]
    if not all(len(part.tokens) for part in parts):
        return 0, 0, 0
    step = max(int(steps_of(part.values[:1])[0]) for part in parts)
    end = (channel << CHANNEL_SHIFT) + (1 << CHANNEL_SHIFT) // step
    ours, theirs = (part.tokens[part.tokens < end] for part in parts)
    return step * len(ours), step * len(theirs), step * len(np.intersect1d(ours, theirs, assume_unique=True))
