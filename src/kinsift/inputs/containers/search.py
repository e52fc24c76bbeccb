"""Many byte strings, looked for in one pass. Every program is searched, so a pass for each would cost too much."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

_BLOCK_PAIRS = 1 << 16
_MOST_PLACES = 20_000  # looked at for each needle


class Needles:
    """Each needle is at least four bytes long."""

    def __init__(self, needles: Iterable[bytes]) -> None:
        self._by_start: dict[int, list[bytes]] = defaultdict(list)
        # Wherever a needle lies, either its first or its second pair of bytes is at an even offset.
        self._pairs = np.zeros(1 << 16, bool)
        for needle in dict.fromkeys(needles):
            self._by_start[int.from_bytes(needle[:4], "little")].append(needle)
            self._pairs[[int.from_bytes(needle[shift : shift + 2], "little") for shift in (0, 1)]] = True
        self._starts = np.array(sorted(self._by_start), np.uint32)

    def find(self, data: bytes) -> dict[bytes, list[int]]:
        """The ascending offsets of each needle that occurs."""
        found: dict[bytes, list[int]] = {}
        if len(data) < 4:
            return found
        pairs = np.frombuffer(data, "<u2", len(data) // 2)
        quads = np.ndarray(len(data) - 3, "<u4", data, strides=(1,))
        allowance = np.full(len(self._starts), _MOST_PLACES)
        for first in range(0, len(pairs), _BLOCK_PAIRS):
            even = 2 * (first + np.flatnonzero(self._pairs.take(pairs[first : first + _BLOCK_PAIRS])))
            places = (even[:, None] - (1, 0)).ravel()
            places = places[(places >= 0) & (places < len(quads))]
            starts = quads[places]
            numbers = self._starts.searchsorted(starts) % len(self._starts)
            matches = (self._starts[numbers] == starts) & (allowance[numbers] > 0)
            allowance -= np.bincount(numbers[matches], minlength=len(allowance))
            for place, start in zip(places[matches].tolist(), starts[matches].tolist(), strict=True):
                for needle in self._by_start[start]:
                    if data.startswith(needle, place):
                        found.setdefault(needle, []).append(place)
        return found
