"""One family's samples in a model, and which of their files can still be found."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse

from kinsift.analysis.family.lineage import descent
from kinsift.analysis.rules.files import path_of
from kinsift.kinship.holdings import Holdings
from kinsift.kinship.token_sets import TokenSet
from kinsift.model.references import References

_SPARE_FILES = 3


class Members:
    """`given` are the hashes of the files that the user gave, and `relatives` those of them that get this name."""

    def __init__(
        self, references: References, rows: np.ndarray, given: Collection[str], relatives: Sequence[str]
    ) -> None:
        self._references, self._rows = references, rows
        self.label = references.labels[rows[0]].item()
        self.ids, self.sha256 = ([column[row] for row in rows] for column in (references.ids, references.sha256))
        self.dates = references.dates[rows]
        self.branches, self.ordered_by = descent(self.x, self.dates)
        self.representative, self.landmarks = self._representative()

        most_different_first = sorted(self.branches, key=lambda branch: branch.distinctness)
        heads = [self.sha256[branch.rows[0]] for branch in most_different_first]
        self.hashes = list(filter(None, dict.fromkeys([*heads, *self.sha256, *relatives])))
        in_place = {sha256 for id, sha256 in zip(self.ids, self.sha256, strict=True) if path_of(id)}
        self.at_hand = [sha256 for sha256 in self.hashes if sha256 in in_place or sha256 in given]
        self.worth_reading = dict.fromkeys([self.sha256[self.representative], *heads, *self.at_hand[:_SPARE_FILES]])

    @property
    def x(self) -> sparse.csr_array:
        """It is not kept, since those of all families together are as large as the model."""
        return sparse.csr_array(self._references.x[self._rows])

    def ids_of(self, hashes: Collection[str]) -> list[str]:
        return [id for id, sha256 in zip(self.ids, self.sha256, strict=True) if sha256 in hashes]

    def holdings(self) -> Holdings:
        return Holdings(self.x)

    def _representative(self) -> tuple[int, TokenSet | None]:
        """A sample of the largest variant, or else the latest, of which the model knows where its functions lie."""
        landmarks = self._references.landmarks
        largest_first = sorted(self.branches, key=lambda branch: len(branch.rows))[::-1]
        members = [int(member) for branch in largest_first for member in branch.rows]
        for member in members if landmarks is not None else ():
            marks = TokenSet.of(landmarks, int(self._rows[member]))
            if len(marks.tokens):
                return member, marks
        return members[0], None
