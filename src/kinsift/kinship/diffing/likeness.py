"""Whether two paired functions are the same, and how alike they are if not."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, find, places_in_runs
from kinsift.features.hashing import combine, mix
from kinsift.kinship.channels.channel import Found
from kinsift.kinship.diffing.candidates import UNPAIRED
from kinsift.kinship.diffing.contents import Contents, joined, numbered
from kinsift.programs.description import Operation

Basis: TypeAlias = Literal["instructions", "facts"]

# Another compiler leaves hardly a long function as it was, whereas a release leaves most.
_LONG_FUNCTION, _FEWEST_LONG_PAIRS, _LEAST_SHARE_UNTOUCHED = 24, 8, 0.25
_MOST_BRANCH_RATIO = 1.5  # between two builds of one function
_MOST_IF_NOT_IDENTICAL = 0.999


class Likeness:
    """Each array has an entry for every pair: `old[i]` with `new[i]`."""

    def __init__(self, old: Contents, new: Contents, partners: NDArray[np.int64]) -> None:
        self._sides = old, new
        self.old = np.flatnonzero(partners != UNPAIRED)
        self.new = partners[self.old]
        self._pair_of = np.full(old.count, UNPAIRED), np.full(new.count, UNPAIRED)
        self._pair_of[0][self.old] = self._pair_of[1][self.new] = np.arange(len(self.old))

        self.basis = self._basis()
        is_identical = (old.prints[self.old] == new.prints[self.new]) & self._use_the_same_in_turn()
        self.is_same = is_identical | self._have_the_same_facts() if self.basis == "facts" else is_identical
        self.similarity = np.where(is_identical, 1, np.minimum(self._similarity(), _MOST_IF_NOT_IDENTICAL))

    def _basis(self) -> Basis:
        old, new = self._sides
        if old.program.description is None or new.program.description is None:
            return "instructions"
        if old.program.architecture != new.program.architecture:
            return "facts"
        is_untouched = old.tokenizer.function_hashes[self.old] == new.tokenizer.function_hashes[self.new]
        is_untouched = is_untouched[old.sizes[self.old] >= _LONG_FUNCTION]
        is_rebuilt = len(is_untouched) >= _FEWEST_LONG_PAIRS and is_untouched.mean() < _LEAST_SHARE_UNTOUCHED
        return "facts" if is_rebuilt else "instructions"

    def _use_the_same_in_turn(self) -> NDArray[np.bool_]:
        """At each call, the two callees are paired, or identical, or else one has gone and the other come."""
        sites = []
        for side, pair_of in zip(self._sides, self._pair_of, strict=True):
            users, used = side.uses
            keys = pair_of[users] << 32 | places_in_runs(np.bincount(users))
            order = np.argsort(keys)
            sites.append((keys[order], pair_of[used[order]], side.prints[used[order]]))
        (old_keys, old_callees, old_prints), (new_keys, new_callees, new_prints) = sites
        places = find(new_keys, old_keys)
        met = np.flatnonzero((places >= 0) & (old_keys >= 0))
        agreeing = met[(old_callees[met] == new_callees[places[met]]) | (old_prints[met] == new_prints[places[met]])]
        return 2 * self._counts(old_keys[agreeing]) == self._counts(old_keys) + self._counts(new_keys)

    def _have_the_same_facts(self) -> NDArray[np.bool_]:
        old, new = (self._keys(side, self._facts(side)) for side in (0, 1))
        shared = old[find(new, old) >= 0]
        old_branches = self._sides[0].outline.branch_counts[self.old] + 1
        new_branches = self._sides[1].outline.branch_counts[self.new] + 1
        ratios = np.maximum(old_branches, new_branches) / np.minimum(old_branches, new_branches)
        return (2 * self._counts(shared) == self._counts(old) + self._counts(new)) & (ratios <= _MOST_BRANCH_RATIO)

    def _facts(self, side: int) -> Found:
        """What the source decides: strings, imports, callees, and numbers but those that may be sizes or offsets."""
        contents, pair_of = self._sides[side], self._pair_of[side]
        numbers, holders = contents.numbers
        is_offset = (numbers % 4 == 0) & (np.abs(numbers) <= contents.outline.settings.farthest_field)
        is_written = (np.abs(numbers) > 1) & ~is_offset
        users, used = contents.uses
        callees = pair_of[used] + (1 << 40)
        return joined(contents.strings, contents.imports, (numbers[is_written], holders[is_written]), (callees, users))

    def _similarity(self) -> NDArray[np.float64]:
        """The mean of two of Dice's coefficients: over the pair's facts, if it has any, and over its code's steps."""
        of_facts, has_facts = self._dice([self._facts(side) for side in (0, 1)])
        of_steps, _ = self._dice([self._steps(contents) for contents in self._sides])
        return np.where(has_facts, (of_facts + of_steps) / 2, of_steps)

    def _dice(self, tokens: list[Found]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Twice what each pair shares over all that the two hold, with repeats, and whether they hold any."""
        keys = []
        for side, (hashes, functions, occurrences) in enumerate(map(numbered, tokens)):
            keys.append(self._keys(side, (combine(hashes, occurrences), functions)))
        old, new = keys
        held = self._counts(old) + self._counts(new)
        return 2 * self._counts(old[find(new, old) >= 0]) / np.maximum(held, 1), held > 0

    def _steps(self, contents: Contents) -> Found:
        if self.basis == "instructions":
            return contents.instruction_pairs
        operations = contents.outline.description.operations
        is_decided_by_source = operations >= Operation.ADD  # the others move data, as each processor needs
        functions = np.arange(contents.count).repeat(contents.sizes)
        return operations[is_decided_by_source], functions[is_decided_by_source]

    def _keys(self, side: int, found: Found) -> NDArray[np.int64]:
        """The distinct (pair, token), with the pair in the high half."""
        tokens, functions = found
        return distinct(self._pair_of[side][functions] << 32 | (mix(tokens) >> np.uint64(32)).astype(np.int64))

    def _counts(self, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.bincount(keys[keys >= 0] >> 32, minlength=len(self.old))
