"""The nearest neighbour among token sets: the default for programs. Novelty is 1 - similarity."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from kinsift._util.checks import check_names, created
from kinsift._util.fields import learned
from kinsift._util.progress import Progress, silent
from kinsift._util.setting_types import Count
from kinsift.kinship.matching.amending import new_rows_of
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.kinship.matching.comparison import Comparer
from kinsift.kinship.matching.shared_layer import SharedLayer
from kinsift.kinship.matching.similarity import Similarity
from kinsift.kinship.matching.token_index import EVERY_CLASS, TokenIndex
from kinsift.kinship.matching.trials import FOLDS, plan_folds
from kinsift.kinship.token_sets import CHANNEL_SHIFT, IDENTITY_CHANNEL, TokenSet, locate, slots_of
from kinsift.openset.capabilities import Amends
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors

EMBEDDING_WIDTH = 512
USUAL_NAMED = 0.02  # the share of strangers that reach the least similarity, among benign programs
MOST_UNMEASURED = 0.1  # of the rows


@dataclass
class TokenNeighbours(Recognizer, MatchesTokens, Amends):
    max_rows: Count | None = None
    similarity: Similarity = field(default_factory=Similarity)
    shared_layer: SharedLayer = field(default_factory=SharedLayer)
    least_similarity: float = 0.15  # no name is given below it, whatever the training samples say
    ample_similarity: float = 0.5  # from here on a name is always given
    ambiguous_ratio: float = 0.9
    longest_list: int = 64
    compared_whole: int = 4  # the best candidates by all tokens, and again by tokens with whole lists
    most_compared_whole: int = 24

    index: TokenIndex = learned()
    classes: np.ndarray = learned()
    common: np.ndarray = learned()  # the background's tokens, sorted
    unmeasured: int = learned(int)  # the rows that have come or gone since the held-out scores were taken

    @property
    def rows_worth_keeping(self) -> int | None:
        return self.max_rows

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        x = sparse.csr_array(data.x)
        self.common, self.unmeasured = _background_tokens(data), 0
        self._index(x, data.y, run.progress)
        return self._held_out(x, data, run)

    def amend(self, data: TrainingSet) -> bool:
        is_indexed = self.index is not None  # a model of format 1 is not, until it is brought up to date
        if not is_indexed or not np.array_equal(_background_tokens(data), self.common):
            return False
        x = sparse.csr_array(data.x)
        new_rows = new_rows_of(self.index.sets, self.classes, x, data.y)
        if new_rows is None:
            return False
        unmeasured = self.unmeasured + len(new_rows) + len(data.y) - 2 * int(np.count_nonzero(new_rows >= 0))
        if unmeasured > MOST_UNMEASURED * len(data.y):
            return False
        self.index = self.index.amended(x, data.y, new_rows, self.common, self.similarity)
        self.classes, self.unmeasured = data.y, unmeasured
        return True

    def narrow(self, data: TrainingSet, classes: np.ndarray, run: Run) -> None:
        self._index(sparse.csr_array(data.x), data.y)

    def _index(self, x: sparse.csr_array, y: np.ndarray, progress: Progress = silent) -> None:
        numbers = np.unique(y, return_inverse=True)[1]
        self.index = TokenIndex.build(x, numbers, self.common, self.similarity, self.longest_list, progress)
        self.classes = y

    def _held_out(self, x: sparse.csr_array, data: TrainingSet, run: Run) -> HeldOut:
        """Score training samples by indexes that lack them, and strangers by indexes that lack their class."""
        parts, rows, is_known = [], [np.empty(0, int)], [np.empty(0, bool)]
        for number, (kept, tested) in enumerate(plan_folds(data.y, data.groups, run.seed)):
            run.progress("leaving families out", number, FOLDS)
            trial = copy.copy(self)
            trial._index(x[kept], data.y[kept])
            parts.append(trial.recognize(x[tested]))
            rows.append(tested)
            is_known.append(np.isin(data.y[tested], data.y[kept]))
        found = Recognition.joined([self.recognize(x[:0]), *parts])
        tested, known = np.concatenate(rows), np.concatenate(is_known)
        assert found.margin is not None
        return HeldOut(
            found.novelty[known],
            found.novelty[~known],
            data.y[tested[~known]],
            loosest=1 - self.least_similarity,
            ceiling=1 - self.least_similarity,
            floor=1 - self.ample_similarity,
            usual_named=USUAL_NAMED,
            rows=tested[known],
            nearest=found.nearest[known],
            margins=found.margin[known],
        )

    def recognize(self, x: Vectors) -> Recognition:
        x = sparse.csr_array(x)
        count = x.shape[0]
        novelty, margin = np.ones(count), np.zeros(count)
        nearest, second = np.full(count, self.classes[0]), np.full(count, -1)
        for row in range(count):
            references, similarities = self._search(TokenSet.of(x, row))
            if not len(references) or not (best := similarities.max()):
                continue
            classes = self.classes[references]
            novelty[row], nearest[row] = 1 - best, classes[similarities.argmax()]
            rivals = np.where(classes == nearest[row], 0, similarities)
            margin[row] = 1 - rivals.max() / best
            if rivals.any():
                second[row] = classes[rivals.argmax()]
        runner_up = np.where(margin < 1 - self.ambiguous_ratio, second, -1)
        return Recognition(novelty, nearest, runner_up, second=second, margin=margin)

    def _search(self, query: TokenSet) -> tuple[np.ndarray, np.ndarray]:
        """The training rows that share something with the query, and their similarities.

        The index gives estimates. The best rows are then compared whole, and none outranks its class's compared ones.
        """
        if len(twins := self.index.twins_of(query.tokens)):
            return twins, np.ones(len(twins))
        return self._search_among_others(query)

    def _search_among_others(self, query: TokenSet) -> tuple[np.ndarray, np.ndarray]:
        comparer = self._comparer(query)
        rows, shared, in_whole_lists = self.index.candidates(query.tokens, comparer.weights)
        evidence = self.similarity.evidence(shared, comparer.sizes, self.index.sizes_of(rows))
        similarities = self.similarity.of(evidence)
        classes, is_compared = self.classes[rows], np.zeros(len(rows), bool)

        def compare(positions: np.ndarray) -> None:
            for position in positions.tolist():
                similarities[position] = self._compared(comparer, rows[position]).sum()
            is_compared[positions] = True
            for each in np.unique(classes[positions]):
                members = classes == each
                similarities[members] = np.minimum(similarities[members], similarities[members & is_compared].max())

        best = [np.argsort(-scores, kind="stable")[: self.compared_whole] for scores in (similarities, in_whole_lists)]
        compare(np.union1d(*best))
        for _ in range(self.most_compared_whole):
            waiting = np.where(np.isin(classes, classes[is_compared]), 0, similarities)
            if not waiting.max(initial=0) > self.ambiguous_ratio * similarities[is_compared].max(initial=0):
                break
            compare(np.array([waiting.argmax()]))
        return rows, similarities

    def _comparer(self, query: TokenSet) -> Comparer:
        return Comparer(query, self.weights_of, self.similarity, self.shared_layer)

    def _compared(self, comparer: Comparer, row: int) -> np.ndarray:
        return comparer.shares(TokenSet.of(self.index.sets, row), self.index.sizes_of([row]))

    def neighbours(self, query: Vectors, count: int) -> tuple[np.ndarray, np.ndarray]:
        token_set = TokenSet.of(sparse.csr_array(query), 0)
        references, similarities = self._search_among_others(token_set)
        twins = self.index.twins_of(token_set.tokens)
        is_other = ~np.isin(references, twins) & (similarities > 0)
        references = np.concatenate([twins, references[is_other]])
        similarities = np.concatenate([np.ones(len(twins)), similarities[is_other]])
        best = np.argsort(-similarities, kind="stable")[:count]
        return references[best], similarities[best]

    def shares(self, query: Vectors, row: int) -> np.ndarray:
        return self._compared(self._comparer(TokenSet.of(sparse.csr_array(query), 0)), row)

    def similarities(self, query: Vectors, x: Vectors) -> np.ndarray:
        comparer, x = self._comparer(TokenSet.of(sparse.csr_array(query), 0)), sparse.csr_array(x)
        return np.array([comparer.similarity_to(TokenSet.of(x, row)) for row in range(x.shape[0])])

    def group(self, x: Vectors) -> np.ndarray:
        from kinsift.kinship.matching.grouping import group_token_sets

        def weights_as_one_more_class(tokens: np.ndarray) -> np.ndarray:
            return self.similarity.token_weights(self.holders(tokens).astype(int) + 1)

        x = sparse.csr_array(x)
        return group_token_sets(x, weights_as_one_more_class, self.similarity, self.shared_layer, self.least_similarity)

    def embed(self, x: Vectors) -> Vectors:
        """A sketch, whose products are about the mean of the channels' cosines, weighted by their strengths."""
        x = sparse.csr_array(x)
        strengths = np.append(self.similarity.channel_strengths, 0) / self.similarity.channel_strengths.sum()
        weights, channels = self.weights_of(x.indices), slots_of(x.indices, self.similarity.channel_count)
        rows = np.repeat(np.arange(x.shape[0]), np.diff(x.indptr))
        cells = rows * len(strengths) + channels
        channel_totals = np.bincount(cells, weights)[cells].clip(1e-12)
        values = np.sqrt(strengths[channels] * weights / channel_totals)
        signs = 1 - 2 * (x.indices // EMBEDDING_WIDTH & 1)  # so that collisions cancel out
        places = rows * EMBEDDING_WIDTH + x.indices % EMBEDDING_WIDTH
        sums = np.bincount(places, values * signs, x.shape[0] * EMBEDDING_WIDTH)
        return sums.reshape(-1, EMBEDDING_WIDTH).astype(np.float32)

    def holders(self, tokens: np.ndarray) -> np.ndarray:
        holders = self.index.holders_of(tokens)
        holders[locate(tokens, self.common)[0]] = EVERY_CLASS
        return holders

    def weights_of(self, tokens: np.ndarray) -> np.ndarray:
        return self.similarity.token_weights(self.holders(tokens))


def _background_tokens(data: TrainingSet) -> np.ndarray:
    tokens = np.empty(0, int) if data.background is None else np.unique(sparse.csr_array(data.background).indices)
    return tokens[tokens.astype(np.int64) >> CHANNEL_SHIFT != IDENTITY_CHANNEL].astype(np.int64)


def token_neighbours(**options: Any) -> TokenNeighbours:
    check_names(options, ("max_rows", "least_similarity"), "the default method for programs")
    return created(TokenNeighbours, "the default method for programs", options)
