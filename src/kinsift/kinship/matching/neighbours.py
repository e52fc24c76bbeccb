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
from kinsift.kinship.judge.judge import NAMING_SIMILARITY, built_in_judge
from kinsift.kinship.judge.sides import suits_judge
from kinsift.kinship.matching.amending import Amendment, new_rows_of
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.kinship.matching.comparison import Comparer
from kinsift.kinship.matching.loaders import is_loader_only
from kinsift.kinship.matching.search import Match, Search
from kinsift.kinship.matching.similarity import Similarity
from kinsift.kinship.matching.token_index import TokenIndex
from kinsift.kinship.matching.token_lists import EVERY_CLASS
from kinsift.kinship.matching.trials import FOLDS, plan_folds
from kinsift.kinship.token_sets import CHANNEL_SHIFT, IDENTITY_CHANNEL, TokenSet, locate, slots_of
from kinsift.openset.calibration import UNINFORMED_RATE
from kinsift.openset.capabilities import Amends
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors

EMBEDDING_WIDTH = 512
MOST_SHARERS = 3  # the classes whose code a sample is said to hold
LEAST_SHARE = 0.01  # of its own code; less would be shown as 0%
MOST_UNMEASURED = 0.1  # of the rows


@dataclass
class TokenNeighbours(Recognizer, MatchesTokens, Amends):
    max_rows: Count | None = None
    similarity: Similarity = field(default_factory=Similarity)
    least_similarity: float = NAMING_SIMILARITY  # no name is given below it, whatever the training samples say
    ample_similarity: float = 0.5  # from here on a name is always given
    ambiguous_ratio: float = 0.9
    longest_list: int = 64
    compared_whole: int = 4  # the best candidates by all tokens, and again by tokens with whole lists
    most_compared_whole: int = 24

    index: TokenIndex = learned()
    classes: np.ndarray = learned()
    common: np.ndarray = learned()  # the background's tokens, sorted
    unmeasured: int = learned(int)  # the rows that have come or gone since the held-out scores were taken
    judge: str = learned(str)  # the version that gave those scores

    @property
    def rows_worth_keeping(self) -> int | None:
        return self.max_rows

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        x = sparse.csr_array(data.x)
        self.common, self.unmeasured = _background_tokens(data), 0
        self.judge = built_in_judge().version
        self._index(x, data.y, run.progress)
        return self._held_out(x, data, run)

    def amend(self, data: TrainingSet) -> bool:
        is_indexed = self.index is not None  # a model of format 1 is not, until it is brought up to date
        if not is_indexed or self.judge != built_in_judge().version:
            return False
        if not np.array_equal(_background_tokens(data), self.common):
            return False
        x = data.x if sparse.issparse(data.x) else sparse.csr_array(data.x)  # converting would read every row
        new_rows = new_rows_of(self.index.sets, self.classes, x, data.y)
        if new_rows is None:
            return False
        unmeasured = self.unmeasured + len(new_rows) + len(data.y) - 2 * int(np.count_nonzero(new_rows >= 0))
        if unmeasured > MOST_UNMEASURED * len(data.y):
            return False
        self.index = Amendment(self.index, x, data.y, new_rows, self.common, self.similarity).index()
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
            usual_named=_strangers_named(x),
            rows=tested[known],
            nearest=found.nearest[known],
            margins=found.margin[known],
        )

    def recognize(self, x: Vectors) -> Recognition:
        x = sparse.csr_array(x)
        count = x.shape[0]
        novelty, margin, chance = np.ones(count), np.zeros(count), np.ones(count)
        nearest, second = np.full(count, self.classes[0]), np.full(count, -1)
        sharers, shares = np.full((count, MOST_SHARERS), -1), np.zeros((count, MOST_SHARERS))
        undecidable = np.zeros(count, bool)
        for row in range(count):
            search = self._search(TokenSet.of(x, row))
            if not (matches := search.best_of_classes()) or not matches[0].ruling.similarity:
                continue
            best = matches[0].ruling
            novelty[row], nearest[row], margin[row] = 1 - best.similarity, self.classes[matches[0].row], 1
            if best.similarity >= self.least_similarity:
                undecidable[row] = is_loader_only(search.comparer.query, matches[0].row, self.index, self.classes)
            if best.chance is not None:
                chance[row] = best.chance
            elif best.similarity < NAMING_SIMILARITY:
                chance[row] = best.similarity
            if len(matches) > 1:
                rival = matches[1].ruling.similarity
                if best.chance is None or rival >= NAMING_SIMILARITY:  # else the judge has ruled it out
                    margin[row], second[row] = 1 - rival / best.similarity, self.classes[matches[1].row]
            for place, (share, sharer) in enumerate(self._sharers(search.comparer, matches)):
                shares[row, place], sharers[row, place] = share, sharer
        runner_up = np.where(margin < 1 - self.ambiguous_ratio, second, -1)
        return Recognition(
            novelty,
            nearest,
            runner_up,
            second=second,
            margin=margin,
            chance=chance,
            sharers=sharers,
            shares=shares,
            undecidable=undecidable,
        )

    def _sharers(self, comparer: Comparer, matches: list[Match]) -> list[tuple[float, int]]:
        """The classes that hold as much of the query as kin would, each after its share, largest first."""
        rows = [match.row for match in matches if match.weighted >= NAMING_SIMILARITY]
        found = [(comparer.share_held_by(TokenSet.of(self.index.sets, row)), self.classes[row]) for row in rows]
        found = [each for each in found if each[0] >= LEAST_SHARE]
        return sorted(found, key=lambda each: -each[0])[:MOST_SHARERS]

    def _search(self, query: TokenSet) -> Search:
        limits = self.compared_whole, self.most_compared_whole, self.ambiguous_ratio
        return Search(self._comparer(query), self.index, self.classes, *limits)

    def _comparer(self, query: TokenSet) -> Comparer:
        return Comparer(query, self.holders, self.similarity)

    def neighbours(self, query: Vectors, count: int) -> tuple[np.ndarray, np.ndarray]:
        search = self._search(_only_set(query))
        # The classes' best rows decide the verdict, so they must be among the candidates.
        by_row = {match.row: match.ruling.similarity for match in search.best_of_classes() + search.best_rows(count)}
        rows = sorted(by_row, key=lambda row: -by_row[row])[:count]
        return np.array(rows, np.intp), np.array([by_row[row] for row in rows])

    def shares(self, query: Vectors, row: int) -> np.ndarray:
        search = self._search(_only_set(query))
        return search.comparer.shares(TokenSet.of(self.index.sets, row), search.judged(row).ruling.similarity)

    def similarities(self, query: Vectors, x: Vectors) -> np.ndarray:
        comparer, x = self._comparer(_only_set(query)), sparse.csr_array(x)
        return np.array([comparer.ruling_on(TokenSet.of(x, row)).similarity for row in range(x.shape[0])])

    def group(self, x: Vectors) -> np.ndarray:
        from kinsift.kinship.matching.grouping import group_token_sets

        def holders_with_one_more_class(tokens: np.ndarray) -> np.ndarray:
            return self.holders(tokens).astype(int) + 1

        return group_token_sets(
            sparse.csr_array(x), holders_with_one_more_class, self.similarity, self.least_similarity
        )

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


def _only_set(query: Vectors) -> TokenSet:
    return TokenSet.of(sparse.csr_array(query), 0)


def _strangers_named(x: sparse.csr_array) -> float:
    """The judge's own rate, if it is the judge that decides on most rows like these."""
    rows = range(0, x.shape[0], 1 + x.shape[0] // 100)
    is_judged = np.mean([suits_judge(TokenSet.of(x, row)) for row in rows]) >= 0.5
    return built_in_judge().strangers_named if is_judged else UNINFORMED_RATE


def _background_tokens(data: TrainingSet) -> np.ndarray:
    tokens = np.empty(0, int) if data.background is None else np.unique(sparse.csr_array(data.background).indices)
    return tokens[tokens.astype(np.int64) >> CHANNEL_SHIFT != IDENTITY_CHANNEL].astype(np.int64)


def token_neighbours(**options: Any) -> TokenNeighbours:
    check_names(options, ("max_rows", "least_similarity"), "the default method for programs")
    return created(TokenNeighbours, "the default method for programs", options)
