"""The pairs of functions that are worth weighing, and the facts of each. The shipped weights depend on the facts."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, find
from kinsift.kinship.diffing.contents import Contents
from kinsift.kinship.diffing.overlap import Overlap
from kinsift.kinship.diffing.surroundings import Surroundings

UNPAIRED = -1
_MOST_BY_CONTENTS, _MOST_BY_SURROUNDINGS = 4, 3  # for one function
_CODES_AT_ONCE = 512


class Candidates:
    """Pair `i` is the old program's function `old[i]` with the new one's `new[i]`."""

    def __init__(self, old: Contents, new: Contents) -> None:
        self._sides = old, new
        self._surroundings = Surroundings(old), Surroundings(new)
        self._contents = Overlap(old.views(), new.views(), old.count, new.count)
        self.old, self.new = self._decoded(*self._contents.likely_pairs(_MOST_BY_CONTENTS))
        self._facts = self._facts_of_contents(self.old, self.new)

    def keep(self, kept: NDArray[np.bool_]) -> None:
        self.old, self.new, self._facts = self.old[kept], self.new[kept], self._facts[kept]

    def facts_given(self, partners: NDArray[np.int64], is_settled: NDArray[np.bool_]) -> NDArray[np.float32]:
        """`partners` has each old function's new one so far. First adds the candidates that they suggest.

        Two functions that are each in a settled pair become no candidate.
        """
        surroundings = self._overlap_of_surroundings(partners)
        old, new = self._decoded(*surroundings.likely_pairs(_MOST_BY_SURROUNDINGS))
        is_open = ~is_settled[old] | ~np.isin(new, partners[is_settled])
        self._add(old[is_open], new[is_open])
        of_programs = np.tile(self._facts_of_programs(partners), (len(self.old), 1))
        return np.hstack([self._facts, surroundings.facts(self.old, self.new), of_programs])

    def _decoded(self, old: np.ndarray, new: np.ndarray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        kept = (self._sides[0].sizes[old] > 0) & (self._sides[1].sizes[new] > 0)
        return old[kept], new[kept]

    def _add(self, old: NDArray[np.int64], new: NDArray[np.int64]) -> None:
        is_fresh = find(distinct(self.old << 32 | self.new), old << 32 | new) < 0
        old, new = old[is_fresh], new[is_fresh]
        self.old, self.new = np.append(self.old, old), np.append(self.new, new)
        self._facts = np.vstack([self._facts, self._facts_of_contents(old, new)])

    def _overlap_of_surroundings(self, partners: NDArray[np.int64]) -> Overlap:
        old, new = self._sides
        paired = np.flatnonzero(partners != UNPAIRED)
        identities = np.arange(new.count) + old.count
        identities[partners[paired]] = paired
        old_views = self._surroundings[0].views(np.arange(old.count), partners != UNPAIRED)
        new_views = self._surroundings[1].views(identities, identities < old.count)
        return Overlap(old_views, new_views, old.count, new.count)

    def _facts_of_contents(self, old: NDArray[np.int64], new: NDArray[np.int64]) -> NDArray[np.float32]:
        first, second = self._sides
        facts = [
            self._contents.facts(old, new),
            np.abs(first.measures[old] - second.measures[new]),
            np.minimum(first.measures[old, :4], second.measures[new, :4]) / 4,
            np.abs(first.operations[old] - second.operations[new]).mean(axis=1),
            first.tokenizer.function_hashes[old] == second.tokenizer.function_hashes[new],
            first.prints[old] == second.prints[new],
            self._cosines(old, new),
        ]
        return np.column_stack([each.astype(np.float32, copy=False) for each in facts])

    def _cosines(self, old: NDArray[np.int64], new: NDArray[np.int64]) -> NDArray[np.float32]:
        first, second = (side.codes for side in self._sides)
        cosines = np.zeros(len(old), np.float32)
        if first.shape[1] and second.shape[1]:
            for start in range(0, len(old), _CODES_AT_ONCE):
                part = slice(start, start + _CODES_AT_ONCE)
                cosines[part] = np.einsum(
                    "ij,ij->i", first[old[part]].astype(np.float32), second[new[part]].astype(np.float32)
                )
        return cosines / self._sides[0].code_lengths[old] / self._sides[1].code_lengths[new]

    def _facts_of_programs(self, partners: NDArray[np.int64]) -> NDArray[np.float32]:
        """They say how far each kind of fact can be trusted: two builds may keep the order, and lose all else."""
        old, new = self._sides
        paired = np.flatnonzero(partners != UNPAIRED)
        count = len(paired) + 1
        most_pairs = min(int(np.count_nonzero(side.sizes)) for side in self._sides)
        facts = [
            old.program.architecture == new.program.architecture,
            old.program.description is not None and new.program.description is not None,
            len(paired) / max(most_pairs, 1),
            np.count_nonzero(np.diff(partners[paired]) == 1) / count,
            np.count_nonzero(old.prints[paired] == new.prints[partners[paired]]) / count,
        ]
        return np.array(facts, np.float32).clip(max=1)
