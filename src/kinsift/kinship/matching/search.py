"""From a query to the training rows that are most like it: the index estimates, and the judge decides."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from kinsift.kinship.judge.judge import FAINT_SIMILARITY, NAMING_SIMILARITY
from kinsift.kinship.matching.comparison import Comparer, Ruling
from kinsift.kinship.matching.token_index import TokenIndex
from kinsift.kinship.token_sets import TokenSet

JUDGED_CLASSES = 4
JUDGED_ROWS = 2  # of a class: each more is another chance for a stranger to be named


class Match(NamedTuple):
    row: int
    weighted: float
    ruling: Ruling


@dataclass(frozen=True)
class Search:
    """One query's. The counts and the ratio are those of `TokenNeighbours`."""

    comparer: Comparer
    index: TokenIndex
    classes: np.ndarray
    compared_whole: int
    most_compared_whole: int
    ambiguous_ratio: float

    def best_rows(self, count: int) -> list[Match]:
        """Of any classes, best first."""
        twins = self.index.twins_of(self.comparer.query.tokens).tolist()
        others = (row for row in self._ranked[0].tolist() if row not in twins)
        matches = [self.judged(row) for row in (*twins[:count], *islice(others, count + JUDGED_CLASSES))]
        return _best_first(matches)[:count]

    def best_of_classes(self) -> list[Match]:
        """A row of each of the few likeliest classes, best first."""
        if len(twins := self.index.twins_of(self.comparer.query.tokens)):
            firsts = np.sort(np.unique(self.classes[twins], return_index=True)[1])
            return [Match(row, 1.0, Ruling(1.0)) for row in twins[firsts].tolist()]
        matches: list[Match] = []
        for rows, estimate in islice(self._by_class(), JUDGED_CLASSES):
            best = max((match.ruling.similarity for match in matches), default=0)
            is_far_behind = estimate < NAMING_SIMILARITY <= best and estimate < matches[0].weighted / 2
            if matches and (is_far_behind or estimate < FAINT_SIMILARITY):
                matches.append(Match(rows[0], estimate, Ruling(estimate)))
                break
            matches.append(self._best_among(rows))
        return _best_first(matches)

    def judged(self, row: int) -> Match:
        known, weighted = TokenSet.of(self.index.sets, row), self._weighted(row)
        return Match(row, weighted, self.comparer.ruling_on(known, weighted, self._sibling_of(row)))

    def _best_among(self, rows: list[int]) -> Match:
        matches = []
        for row in rows:
            matches.append(match := self.judged(row))
            if match.ruling.chance is None or match.ruling.similarity >= NAMING_SIMILARITY:
                break
        return _best_first(matches)[0]

    def _by_class(self) -> Iterator[tuple[list[int], float]]:
        """Each class's most similar rows, and the weighted similarity of the first."""
        rows, similarities = self._ranked
        while len(rows):
            is_member = self.classes[rows] == self.classes[rows[0]]
            yield rows[is_member][:JUDGED_ROWS].tolist(), float(similarities[0])
            rows, similarities = rows[~is_member], similarities[~is_member]

    def _sibling_of(self, row: int) -> TokenSet | None:
        """A typical other row of its class: the nearest would be its copy, and the farthest may be mislabelled."""
        rows = self._ranked[0]
        others = rows[(self.classes[rows] == self.classes[row]) & (rows != row)]
        return TokenSet.of(self.index.sets, others[len(others) // 2]) if len(others) else None

    def _weighted(self, row: int) -> float:
        return self.comparer.weighted(TokenSet.of(self.index.sets, row), self.index.sizes_of([row]))

    @cached_property
    def _ranked(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that share something with the query, and their weighted similarities, best first.

        The index's figures are too low where it cut a token's list. Then the best rows are compared whole, and none
        outranks its class's compared ones.
        """
        comparer, similarity = self.comparer, self.comparer.similarity
        rows, shared, in_whole_lists = self.index.candidates(comparer.query.tokens, comparer.weights)
        similarities = similarity.of(similarity.evidence(shared, comparer.sizes, self.index.sizes_of(rows)))
        classes, is_compared = self.classes[rows], np.zeros(len(rows), bool)

        def compare(positions: np.ndarray) -> None:
            for position in positions.tolist():
                similarities[position] = self._weighted(rows[position])
            is_compared[positions] = True
            for each in np.unique(classes[positions]):
                members = classes == each
                similarities[members] = np.minimum(similarities[members], similarities[members & is_compared].max())

        if not np.allclose(shared.sum(axis=0), in_whole_lists):
            by_scores = (np.argsort(-scores, kind="stable") for scores in (similarities, in_whole_lists))
            compare(np.union1d(*(order[: self.compared_whole] for order in by_scores)))
            for _ in range(self.most_compared_whole):
                waiting = np.where(np.isin(classes, classes[is_compared]), 0, similarities)
                if not waiting.max(initial=0) > self.ambiguous_ratio * similarities[is_compared].max(initial=0):
                    break
                compare(np.array([waiting.argmax()]))
        order = np.lexsort((~is_compared, -similarities))[: np.count_nonzero(similarities)]
        return rows[order], similarities[order]


def _best_first(matches: list[Match]) -> list[Match]:
    return sorted(matches, key=lambda match: -match.ruling.similarity)
