"""A table from tokens to small numbers that does not hold the tokens, in 3.4 bytes for each.

It is a binary fuse table (Graf and Lemire, 2022). A token's hash picks three slots of 24 bits, in neighbouring
segments, and the slots are chosen so that their XOR is its number. For any other token the XOR is random, so it passes
for one of n numbers with a chance of n / 2 ** 24.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinsift.features.hashing import mix

SLOT_BITS = 24
_LONGEST_SEGMENT_BITS = 16


@dataclass(frozen=True)
class Layout:
    segment_bits: int
    segments: int  # in which a token's first slot may lie; two more follow them
    seed: int

    @classmethod
    def fitting(cls, count: int, seed: int) -> Layout:
        """By the paper's formulas, with a little more room for each seed that has failed."""
        logarithm = math.log(max(count, 2))
        segment_bits = min(int(logarithm / math.log(3.33) + 2.25), _LONGEST_SEGMENT_BITS)
        slots_per_token = max(1.125, 0.875 + 0.25 * math.log(1e6) / logarithm) + 0.005 * seed
        return cls(segment_bits, max(math.ceil(count * slots_per_token / (1 << segment_bits)) - 2, 1), seed)

    @property
    def size(self) -> int:
        return self.segments + 2 << self.segment_bits

    def slots_of(self, tokens: np.ndarray) -> NDArray[np.int64]:
        """Three rows, with a column for each token."""
        hashes = mix(tokens + self.seed)
        length = 1 << self.segment_bits
        first = ((hashes >> np.uint64(32)) * np.uint64(self.segments * length) >> np.uint64(32)).view(np.int64)
        low_bits = hashes.view(np.int64)
        second = (first + length) ^ (low_bits >> _LONGEST_SEGMENT_BITS & length - 1)
        third = (first + 2 * length) ^ (low_bits & length - 1)
        return np.stack([first, second, third])


@dataclass(frozen=True)
class TokenTable:
    layout: Layout
    # Each slot in two arrays. A number has no high bits, so these alone turn away all but 1 in 256 other tokens.
    high: NDArray[np.uint8]
    low: NDArray[np.uint16]

    @classmethod
    def build(cls, tokens: np.ndarray, numbers: NDArray[np.uint16]) -> TokenTable:
        """`tokens` are distinct."""
        seed = 0
        while (rounds := _peeled(tokens, layout := Layout.fitting(len(tokens), seed))) is None:
            seed += 1
        slots = (mix(np.arange(layout.size)) >> np.uint64(64 - SLOT_BITS)).astype(np.uint32)
        for members, free_slots in reversed(rounds):
            slots[free_slots] ^= np.bitwise_xor.reduce(slots[layout.slots_of(tokens[members])]) ^ numbers[members]
        return cls(layout, (slots >> 16).astype(np.uint8), slots.astype(np.uint16))

    def numbers_of(self, tokens: np.ndarray, limit: int) -> NDArray[np.uint16]:
        """0 for a token that the table lacks. Its numbers are below `limit`."""
        slots = self.layout.slots_of(tokens)
        likely = np.flatnonzero(np.bitwise_xor.reduce(self.high.take(slots)) == 0)
        found = np.bitwise_xor.reduce(self.low.take(slots[:, likely]))
        numbers = np.zeros(len(tokens), np.uint16)
        numbers[likely] = np.where(found < limit, found, 0)
        return numbers


def _peeled(tokens: np.ndarray, layout: Layout) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """Round by round, the tokens that are alone in a slot, and those slots. None if some token never is."""
    slots = layout.slots_of(tokens)
    holders = np.bincount(slots.ravel(), minlength=layout.size)
    sums = np.zeros(layout.size, np.int64)  # of the holders' places, so that a lone holder is known
    for row in slots:
        np.add.at(sums, row, np.arange(len(tokens)))

    rounds = []
    lone_slots = np.flatnonzero(holders == 1)
    while len(lone_slots):
        members, first = np.unique(sums[lone_slots], return_index=True)
        rounds.append((members, lone_slots[first]))
        touched = slots[:, members].ravel()
        np.subtract.at(holders, touched, 1)
        np.subtract.at(sums, touched, np.tile(members, 3))
        lone_slots = touched[holders[touched] == 1]
    return None if holders.any() else rounds
