"""The nearest neighbour among token sets: the default for programs.

similarity = sqrt(sum over channels of weight * overlap ** 2), and novelty = 1 - similarity.

Squares let strong channels carry a match when others are silent, as strings are once encrypted. The weights are
learned from how well each channel tells a class's own held-out samples from those of left-out classes.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kinsift._util.arrays import places_in_runs
from kinsift._util.checks import created, positive
from kinsift.openset.capabilities import MatchesTokens
from kinsift.openset.methods.defaults.programs.token_index import (
    CHANNEL_SHIFT,
    MOST_CLASSES,
    TokenIndex,
    locate,
    token_weights,
    tokens_of,
)
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors

FOLDS = 10
TRIAL_ROWS = 3000
TRIAL_ROWS_OF_CLASS = 50
QUERIES_PER_FOLD = 200  # of known samples, and again of unknown ones
AMBIGUOUS_RATIO = 0.9
VARIANCE_FLOOR = 0.01
EMBEDDING_WIDTH = 512

# Sharing a runtime with just one class can make a stranger this similar, which left-out classes seldom reveal.
# The more classes there are, the likelier it is that several hold the runtime, and so discount it.
RUNTIME_SIMILARITY_BY_CLASSES = {8: 0.45, 64: 0.32}
# Unrelated sets reach this. Mislabelled training samples must not drag the threshold below it.
CHANCE_SIMILARITY = 0.2


class _Trial(NamedTuple):
    """A held-out sample against the references that were left."""

    label: int
    known: bool
    classes: np.ndarray
    overlaps: np.ndarray


@dataclass
class TokenNeighbours(Recognizer, MatchesTokens):
    max_rows: int = 100_000  # the index is held in memory
    index: TokenIndex = field(init=False)
    classes: np.ndarray = field(init=False)
    common: np.ndarray = field(init=False)  # the background's tokens, sorted
    weights: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        positive(max_rows=self.max_rows)

    @property
    def rows_worth_keeping(self) -> int:
        return self.max_rows

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        x, self.classes = sparse.csr_array(data.x), data.y
        self.common = np.unique(sparse.csr_array(x[:0] if data.background is None else data.background).indices)
        run.progress("indexing", 0, 0)
        self.index = TokenIndex.build(x, data.y, self._background_holders)
        trials = []
        for fold, (kept, tested) in enumerate(_folds(data.y, data.groups, run.seed)):
            run.progress("leaving families out", fold, FOLDS)
            left = np.unique(data.y[kept], return_inverse=True)[1]
            without = copy.copy(self)
            without.index = TokenIndex.build(x[kept], left, self._background_holders)
            for row in tested:
                references, overlaps = without.overlaps(tokens_of(x, row))
                best = np.unique(np.argsort(-overlaps, axis=1)[:, :32])
                overlaps = np.pad(overlaps[:, best], ((0, len(self.index.totals) - len(overlaps)), (0, 0)))
                trials.append(
                    _Trial(data.y[row], data.y[row] in data.y[kept], data.y[kept[references[best]]], overlaps)
                )
        starts = np.searchsorted(self.index.tokens, np.arange(len(self.index.totals) + 1) << CHANNEL_SHIFT)
        self.weights = _channel_weights(trials, np.diff(starts) > 0)
        novelty = np.array([1 - self.fuse(trial.overlaps).max(initial=0) for trial in trials])
        known, labels = np.array([t.known for t in trials], bool), np.array([t.label for t in trials], int)
        sizes, similarities = zip(*RUNTIME_SIMILARITY_BY_CLASSES.items(), strict=True)
        loosest = 1 - float(np.interp(np.log(data.n_classes), np.log(sizes), similarities))
        return HeldOut(novelty[known], novelty[~known], labels[~known], loosest, 1 - CHANCE_SIMILARITY)

    def narrow(self, data: TrainingSet, classes: np.ndarray, run: Run) -> None:
        self.index, self.classes = TokenIndex.build(sparse.csr_array(data.x), data.y, self._background_holders), data.y

    def recognize(self, x: Vectors) -> Recognition:
        x = sparse.csr_array(x)
        novelty, nearest, runner_up = np.ones(x.shape[0]), np.zeros(x.shape[0], int), np.full(x.shape[0], -1)
        for row in range(x.shape[0]):
            references, overlaps = self.overlaps(tokens_of(x, row))
            if not len(references):
                continue
            similarity, classes = self.fuse(overlaps), self.classes[references]
            novelty[row], nearest[row] = 1 - similarity.max(), classes[similarity.argmax()]
            rivals = np.where(classes == nearest[row], 0, similarity)
            if rivals.max() > AMBIGUOUS_RATIO * similarity.max():
                runner_up[row] = classes[rivals.argmax()]
        return Recognition(novelty, nearest, runner_up)

    def neighbours(self, tokens: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The training rows most like one set, and their similarities, best first."""
        references, overlaps = self.overlaps(tokens)
        similarity = self.fuse(overlaps)
        best = np.argsort(-similarity, kind="stable")[:count]
        return references[best], similarity[best]

    def shares(self, tokens: np.ndarray, row: int) -> np.ndarray:
        """What each of `tokens` adds to its set's similarity to a training row. The shares add up to it."""
        places, parts = self.index.contributions(tokens, token_weights(self.holders(tokens)), row)
        channels, shares = tokens[places] >> CHANNEL_SHIFT, np.zeros(len(tokens))
        overlaps = np.bincount(channels, parts, len(self.weights))
        shares[places] = parts * (self.weights * overlaps)[channels] / self.fuse(overlaps).clip(1e-12)
        return shares

    def embed(self, x: Vectors) -> Vectors:
        """A sketch, whose products are about the weighted mean of the channels' cosines."""
        x = sparse.csr_array(x)
        weights = token_weights(self.holders(x.indices))
        rows = np.repeat(np.arange(x.shape[0]), np.diff(x.indptr))
        channels = np.minimum(x.indices >> CHANNEL_SHIFT, len(self.weights) - 1)
        cells = rows * len(self.weights) + channels
        values = np.sqrt(weights * self.weights[channels] / np.bincount(cells, weights)[cells].clip(1e-12))
        signs = 1 - 2 * (x.indices // EMBEDDING_WIDTH & 1)  # so that collisions cancel out
        places = rows * EMBEDDING_WIDTH + x.indices % EMBEDDING_WIDTH
        sums = np.bincount(places, values * signs, x.shape[0] * EMBEDDING_WIDTH)
        return sums.reshape(-1, EMBEDDING_WIDTH).astype(np.float32)

    def holders(self, tokens: np.ndarray) -> np.ndarray:
        """How many classes hold each token. Background tokens count as held by more than any weighted one."""
        return np.maximum(self.index.holders_of(tokens), self._background_holders(tokens))

    def overlaps(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.index.overlaps(tokens, self._background_holders(tokens))

    def _background_holders(self, tokens: np.ndarray) -> np.ndarray:
        holders = np.zeros(len(tokens), np.uint8)
        holders[locate(tokens, self.common)[0]] = MOST_CLASSES + 1
        return holders

    def fuse(self, overlaps: np.ndarray) -> np.ndarray:
        return np.sqrt(self.weights[: len(overlaps)] @ overlaps[: len(self.weights)] ** 2)


def token_neighbours(**options: Any) -> TokenNeighbours:
    return created(TokenNeighbours, "the default method for programs", options)


def _folds(y: np.ndarray, groups: np.ndarray, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows to keep and rows to test. Each fold leaves out some classes whole, and some duplicate groups of the rest."""
    rng = np.random.default_rng(seed)
    class_order = rng.permutation(y.max() + 1)[y]
    class_fold, sampled = class_order % FOLDS, _trial_sample(class_order)
    group_fold = (rng.permutation(groups.max() + 1) % FOLDS)[groups]
    for fold in range(FOLDS):
        unknown = sampled & (class_fold == fold) & (y.max() > 0)
        kept = sampled & ~unknown & (group_fold != fold)
        known = sampled & ~unknown & ~kept & np.isin(y, y[kept])
        if kept.any():
            tested = [rng.permutation(np.flatnonzero(mask))[:QUERIES_PER_FOLD] for mask in (known, unknown)]
            yield np.flatnonzero(kept), np.concatenate(tested)


def _trial_sample(y: np.ndarray) -> np.ndarray:
    """A mask of the first rows of the first classes. Fewer classes discount less, so trials on these err to caution."""
    if len(y) <= TRIAL_ROWS:
        return np.ones(len(y), bool)
    order = np.argsort(y, kind="stable")
    ranks = places_in_runs(np.bincount(y))
    return np.isin(np.arange(len(y)), order[ranks < TRIAL_ROWS_OF_CLASS][:TRIAL_ROWS])


def _channel_weights(trials: list[_Trial], used: np.ndarray) -> np.ndarray:
    """The square root of each channel's separation: with few classes, a sharper weighting fits their quirks."""
    own = [t.overlaps[:, t.classes == t.label].max(axis=1, initial=0) for t in trials if t.known]
    foreign = [t.overlaps.max(axis=1, initial=0) for t in trials if not t.known]
    weights = used.astype(float) if used.any() else np.ones(len(used))
    if own and foreign:
        gap = (np.mean(own, axis=0) - np.mean(foreign, axis=0)).clip(1e-3)
        weights *= np.sqrt(gap / np.sqrt(np.var(own, axis=0) + np.var(foreign, axis=0) + VARIANCE_FLOOR))
    return weights / weights.sum()
