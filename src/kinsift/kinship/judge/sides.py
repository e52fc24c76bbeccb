"""One program as the judge sees it: its weighty tokens, and where each stands."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.standing import HIGHEST, LOWEST
from kinsift.kinship.token_sets import (
    CHANNEL_SHIFT,
    FUNCTION_CHANNEL,
    MOST_CHANNELS,
    TokenSet,
    functions_of,
    notes_of,
    steps_of,
)

# The judge's channels, and the kind of evidence that each gives.
KIND_OF_CHANNEL = {
    "functions": "whole functions",
    "instruction pairs": "style",
    "call edges": "style",
    "import call pairs": "style",
    "constants": "numbers",
    "imports": "imports",
    "strings": "text",
    "words": "words",
    "names": "text",
    "number runs": "numbers",
    "flow steps": "style",
    "function prints": "numbers",
    "import steps": "style",
    "function codes": "style",
}
CHANNEL_NUMBERS = [CHANNELS[name].number for name in KIND_OF_CHANNEL]
CHANNEL_COUNT = max(CHANNEL_NUMBERS) + 1
_IS_CODE = np.zeros(CHANNEL_COUNT, bool)
_IS_CODE[CHANNEL_NUMBERS] = [CHANNELS[name].view == "code" for name in KIND_OF_CHANNEL]


class Side(NamedTuple):
    """A row's tokens in the judge's channels that have any weight."""

    tokens: np.ndarray
    channels: np.ndarray
    functions: np.ndarray
    notes: np.ndarray
    weights: np.ndarray  # 1 / the families that hold it
    steps: np.ndarray  # by channel, and 0 for one that it lacks

    @classmethod
    def of(cls, row: TokenSet, holders: np.ndarray, most_holders: int) -> Side:
        channels = row.tokens >> CHANNEL_SHIFT
        kept = np.flatnonzero((channels < CHANNEL_COUNT) & (holders <= most_holders))
        values, channels = row.values[kept], channels[kept]
        steps = np.zeros(CHANNEL_COUNT, np.int64)
        steps[channels] = steps_of(values)
        weights = 1 / np.maximum(holders[kept], 1)
        return cls(row.tokens[kept], channels, functions_of(values), notes_of(values), weights, steps)

    def comparable_with(self, other: Side) -> Side:
        """Without the channels that the other lacks, and the tokens that its sample would not have kept."""
        if (other.steps <= self.steps).all() and other.steps[self.steps > 0].all():
            return self
        ranges = np.where(other.steps > 0, (1 << CHANNEL_SHIFT) // other.steps.clip(1), 0)
        limits = (np.arange(CHANNEL_COUNT) << CHANNEL_SHIFT) + ranges
        kept = np.flatnonzero(self.tokens < limits[self.channels])
        return self._replace(**{name: getattr(self, name)[kept] for name in self._fields if name != "steps"})


class Places(NamedTuple):
    """A side's functions in address order, and then its strings that no function refers to."""

    of_tokens: np.ndarray
    is_placed: np.ndarray  # for each token: whether the row says where it stands
    standings: np.ndarray  # for each place, and 0 where there is none

    @classmethod
    def of(cls, side: Side) -> Places:
        in_function = side.functions >= 0
        function_count = int(side.functions.max(initial=-1)) + 1
        spots = np.where(in_function, side.functions, function_count + side.notes)
        is_used = np.zeros(function_count + HIGHEST + 1, bool)
        is_used[spots] = True
        numbers = np.cumsum(is_used) - 1
        of_tokens = numbers[spots]
        standings = np.zeros(max(int(numbers[-1]) + 1, 1), np.int64)
        has_standing = in_function & (side.channels != FUNCTION_CHANNEL)
        standings[of_tokens[has_standing]] = side.notes[has_standing]
        return cls(of_tokens, in_function | (side.notes >= LOWEST), standings)


def suits_judge(row: TokenSet) -> bool:
    """Whether it is of the kind that the judge was fitted on: code in functions, and no channel but the judge's."""
    start, end = row.tokens.searchsorted([CHANNEL_COUNT << CHANNEL_SHIFT, MOST_CHANNELS << CHANNEL_SHIFT])
    is_code = _IS_CODE[row.tokens[:start] >> CHANNEL_SHIFT]
    return bool(start == end and (functions_of(row.values[:start][is_code]) >= 0).any())
