"""A forest and local kernels, each with its doubts about a row and its support for every class."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from kinsift.openset.methods.defaults.vectors.forest import Forest
from kinsift.openset.methods.defaults.vectors.local_kernel import LocalFit, LocalKernel
from kinsift.openset.numerics.dense_views import Columns
from kinsift.openset.numerics.distances import MANHATTAN, MISMATCHES, SQUARED
from kinsift.openset.numerics.threads import even_slices, in_threads
from kinsift.openset.numerics.whitening import Whitening
from kinsift.openset.recognizer import Recognition, Vectors

FLOOR = 0.02  # under each logarithm, so that no one certain member outweighs the rest
RUNNER_UP = 0.75  # of the best class's support
FAVOURED_VOTES = 0.1
CHUNK = 128
FOREST_WORK = 5e8  # a second or two; it also bounds the model's size


class Doubts(NamedTuple):
    logs: np.ndarray  # rows x doubts, in the order of `fusion.PRIOR`
    beyond: np.ndarray  # trees stay certain however far out a row lies, so distance past all training rows adds in full

    def novelty(self, weights: np.ndarray) -> np.ndarray:
        return (self.logs * weights).sum(axis=1) + self.beyond


@dataclass
class Ensemble:
    """It knows `rows` of `x`, which is the whole training set so that a model file holds it once.

    Class `classes[c]` owns `rows[starts[c]:starts[c + 1]]`.
    """

    x: Vectors
    rows: np.ndarray
    classes: np.ndarray
    starts: np.ndarray
    columns: Columns
    forest: Forest
    whitening: Whitening | None = None

    @classmethod
    def fit(
        cls, x: Vectors, labels: np.ndarray, rows: np.ndarray, trees: int, whiten: bool, rng: np.random.Generator
    ) -> Ensemble:
        classes, starts, y = np.unique(labels[rows], return_index=True, return_inverse=True)
        learned, starts = x[rows], np.append(starts, len(y))
        columns = Columns.choose(learned, y)
        selected = columns.select(learned)
        forest = Forest.grow(selected, y, trees, rng, FOREST_WORK)
        whitening = Whitening.fit(columns.weigh(selected), starts) if whiten else None
        return cls(x, rows, classes, starts, columns, forest, whitening)

    def __deepcopy__(self, _: object) -> Ensemble:
        return self  # large, and never changed

    def recognize(self, x: Vectors, weights: np.ndarray) -> Recognition:
        def judge(chunk: Vectors) -> tuple[np.ndarray, ...]:
            doubts, votes, fits = self._opinions(chunk)
            return doubts.novelty(weights), *self._names(votes, fits, weights)

        return Recognition(*self._in_chunks(judge, x))

    def doubts(self, x: Vectors) -> Doubts:
        return Doubts(*self._in_chunks(lambda chunk: self._opinions(chunk)[0], x))

    def _in_chunks(self, function: Callable[[Vectors], tuple[np.ndarray, ...]], x: Vectors) -> list[np.ndarray]:
        _ = self._breadth  # builds the kernels once, before the threads start
        parts = in_threads(lambda rows: function(x[rows]), even_slices(x.shape[0], CHUNK))
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    def _opinions(self, x: Vectors) -> tuple[Doubts, np.ndarray, list[LocalFit]]:
        """The doubts about each row, the votes behind the first, and the fit behind each of the others."""
        views = self._views(x)
        votes = self.forest.votes(views[1], len(self.classes))
        favoured = np.flatnonzero(votes >= FAVOURED_VOTES)
        weighted, leaves, plain, *white = map(LocalKernel.fit_around, self._kernels, views, repeat(favoured))
        doubts = [entr(votes).sum(axis=1), weighted.misfit, leaves.misfit, plain.misfit]
        doubts += [member.gap for member in (weighted, plain, *white)]
        beyond = np.log(np.maximum(plain.gap / self._breadth, 1))
        return (
            Doubts(np.log(FLOOR + np.column_stack(doubts)), beyond),
            votes,
            [weighted, leaves, plain, weighted, plain, *white],
        )

    def _names(self, votes: np.ndarray, fits: list[LocalFit], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, support = np.arange(len(votes)), weights[0] * votes
        for weight, fit in zip(weights[1:], fits, strict=True):
            support[rows[:, None], fit.classes] += weight * fit.fitted
        best = support.argmax(axis=1)
        enough = RUNNER_UP * support[rows, best]
        support[rows, best] = -np.inf
        second = support.argmax(axis=1)
        return self.classes[best], np.where(support[rows, second] >= enough, self.classes[second], -1)

    def _views(self, x: Vectors) -> list[np.ndarray]:
        selected = self.columns.select(x)
        views = [self.columns.weigh(selected), self._leaves(selected), self.columns.sketch(x)]
        return [*views, self.whitening.directions(views[0])] if self.whitening else views

    def _leaves(self, selected: np.ndarray) -> np.ndarray:
        return self.forest.leaves(selected).astype(self._leaf_type)

    @cached_property
    def _leaf_type(self) -> type:
        """The narrower, the more are compared at once. It must also hold a count of the trees."""
        most = max(np.diff(self.forest.roots, append=len(self.forest.column)).max(), len(self.forest.roots))
        return np.uint16 if most < 1 << 16 else np.uint32

    @cached_property
    def _kernels(self) -> list[LocalKernel]:
        chunks = np.array_split(self.rows, 1 + len(self.rows) // (8 * CHUNK))
        views = zip(*in_threads(lambda rows: self._views(self.x[rows]), chunks), strict=True)
        return [
            LocalKernel(np.concatenate(view), self.starts.copy(), metric)
            for view, metric in zip(views, (MANHATTAN, MISMATCHES, SQUARED, SQUARED), strict=False)
        ]

    @cached_property
    def _breadth(self) -> float:
        """The squared diameter of a ball around the training rows, on the scale of the plain kernel's gaps."""
        plain = self._kernels[2]
        offsets = plain.rows - plain.rows.mean(axis=0)
        return max(4 * float(np.einsum("ij,ij->i", offsets, offsets).max()) / plain.mean_distance, 1)
