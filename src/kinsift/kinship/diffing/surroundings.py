"""Where each function stands among those that are paired already. The shipped weights depend on every line here."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import places_in_runs
from kinsift.features.hashing import combine
from kinsift.kinship.channels.channel import Found
from kinsift.kinship.diffing.contents import Contents

_NEARBY = 3  # paired functions on each side, by address


class Surroundings:
    def __init__(self, contents: Contents) -> None:
        self._count = contents.count
        users, used = contents.uses
        firsts = np.sort(np.unique(users * self._count + used, return_index=True)[1])
        firsts = firsts[users[firsts] != used[firsts]]
        self._users, self._used = users[firsts], used[firsts]  # distinct, and still in code order
        counts = np.bincount(self._users)
        self._turns = places_in_runs(counts)
        self._turns_left = counts[self._users] - self._turns

    def views(self, identities: NDArray[np.int64], is_paired: NDArray[np.bool_]) -> list[Found]:
        """Two functions of the two programs have the same identity if they are paired."""
        users, used = self._users, self._used
        return [
            (identities[used], users),
            (identities[users], used),
            self._turns_among_used(identities),
            self._next_door(identities),
            *self._between_paired(identities, is_paired),
        ]

    def _turns_among_used(self, identities: NDArray[np.int64]) -> Found:
        """Who uses it, and as the how-manieth, or after and before which other function."""
        users, used = identities[self._users], identities[self._used]
        before = np.where(self._turns > 0, np.roll(used, 1), -1)
        after = np.where(self._turns_left > 1, np.roll(used, -1), -1)
        tokens = [
            combine(users, place, np.full(len(users), kind))
            for kind, place in enumerate([before, after, self._turns, self._turns_left])
        ]
        return np.concatenate(tokens), np.tile(self._used, len(tokens))

    def _next_door(self, identities: NDArray[np.int64]) -> Found:
        functions = np.arange(self._count)
        tokens = np.concatenate([2 * identities[:-1], 2 * identities[1:] + 1])
        return tokens, np.concatenate([functions[1:], functions[:-1]])

    def _between_paired(self, identities: NDArray[np.int64], is_paired: NDArray[np.bool_]) -> list[Found]:
        """The paired function on either side, with and without its distance; and a few more, on whichever side."""
        functions, paired = np.arange(self._count), np.flatnonzero(is_paired)
        last_before, first_after = paired.searchsorted(functions) - 1, paired.searchsorted(functions, "right")
        nearest, nearby = [], []
        for side, start in ((-1, last_before), (1, first_after)):
            for step in range(_NEARBY):
                places = start + side * step
                holders = np.flatnonzero((places >= 0) & (places < len(paired)))
                neighbours = paired[places[holders]]
                nearby.append((identities[neighbours], holders))
                if not step:
                    nearest.append((combine(identities[neighbours], np.full(len(holders), side << 32)), holders))
                    nearest.append((combine(identities[neighbours], neighbours - holders), holders))
        return [
            (np.concatenate([t for t, _ in view]), np.concatenate([f for _, f in view])) for view in (nearest, nearby)
        ]
