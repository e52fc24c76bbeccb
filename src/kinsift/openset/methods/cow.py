"""COW (Hassen and Chan, "Learning to identify known and unknown classes: A case study in open world malware
classification", 2018).

A forest gives each sample class probabilities p, and an outlier detector judges two features of them:

    P_max = max_k p_k        entropy = -sum_k p_k log p_k

Here the detector is a Gaussian kernel density, and the novelty minus its logarithm. It learns from out-of-bag
probabilities, since a forest is sure of the samples that it has seen. The trees are extremely randomised, on the most
telling columns. Checked against the survey only: the paper's choice of detector, how it trains it and its threshold are
not confirmed, so the published rule passes 95% of known samples.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import entr, logsumexp

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    Count,
    check_settings,
)
from kinsift.openset.detectors.detector import unfitted
from kinsift.openset.distance_guard import DistanceGuarded
from kinsift.openset.methods.defaults.vectors.forest import Forest
from kinsift.openset.numerics.dense_views import Columns
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors
from kinsift.openset.thinning import by_class
from kinsift.openset.training.holdout import held_out_rows
from kinsift.openset.training.samples import KEPT_SHARE, blocks, check_classes, flat

_MOST_ROWS, _MOST_POINTS, _BLOCK = 10_000, 2000, 1024
_OUT_OF_BAG = 0.35
_LEAST_BANDWIDTH = 0.02


def confidence_features(probabilities: np.ndarray) -> np.ndarray:
    return np.column_stack([probabilities.max(1), entr(probabilities).sum(1)])


@dataclass(kw_only=True)
class Cow(DistanceGuarded, Recognizer):
    bags: Count = 30
    trees_per_bag: Count = 4

    columns: Columns | None = learned()
    forests: list[Forest] = learned(list)
    n_classes: int = learned(int)
    points: np.ndarray = learned(unfitted)
    point_classes: np.ndarray = learned(unfitted)
    bandwidths: np.ndarray = learned(unfitted)
    threshold: float = learned(lambda: np.inf)

    def __post_init__(self) -> None:
        check_settings(self)

    def density_points(self, nearest: np.ndarray) -> np.ndarray:
        """For samples given these classes, which points form their outlier detector."""
        return np.ones((len(nearest), len(self.points)), bool)

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        check_classes(data)
        rng = np.random.default_rng(run.seed)
        rows = by_class(np.arange(len(data.y)), data.y, _MOST_ROWS, _MOST_ROWS, rng)
        x, y, groups = flat(data.x[rows]), data.y[rows], data.groups[rows]
        self.n_classes, self.columns = data.n_classes, Columns.choose(x, y)
        validation = rng.permutation(len(y))[:_MOST_POINTS]
        votes = self._grow(self.columns.select(x), y, groups, validation, rng, run)
        tested = votes.any(1)
        if tested.sum() > 1:
            validation = validation[tested]
            probabilities = votes[tested] / votes[tested].sum(1, keepdims=True)
        else:
            probabilities = self._probabilities(x[validation])
        self.points, self.point_classes = confidence_features(probabilities), y[validation]
        self.bandwidths = np.maximum(self.points.std(0) * len(validation) ** (-1 / 6), _LEAST_BANDWIDTH)  # Scott's rule
        known = self._novelty(probabilities, groups[validation, None] != groups[validation])
        self.threshold = float(np.quantile(known, KEPT_SHARE))
        self.fit_guard(x, y, known)
        return HeldOut(self.guarded(x[validation], known), rows=rows[validation], nearest=probabilities.argmax(1))

    def recognize(self, x: Vectors) -> Recognition:
        novelty, nearest = np.empty(x.shape[0]), np.empty(x.shape[0], np.intp)
        for block in blocks(x.shape[0], _BLOCK):
            probabilities = self._probabilities(flat(x[block]))
            novelty[block], nearest[block] = self._novelty(probabilities), probabilities.argmax(1)
        novelty = self.guarded(x, novelty)
        return Recognition(novelty, nearest, published_rejects=novelty > self.threshold)

    def class_support(self, x: Vectors) -> np.ndarray:
        return np.concatenate([self._probabilities(flat(x[block])) for block in blocks(x.shape[0], _BLOCK)])

    def embed(self, x: Vectors) -> Vectors:
        return flat(x)

    def _grow(
        self,
        x: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray,
        validation: np.ndarray,
        rng: np.random.Generator,
        run: Run,
    ) -> np.ndarray:
        """Returns each validation row's votes from the bags that lack it."""
        self.forests, votes = [], np.zeros((len(validation), self.n_classes))
        for bag in range(self.bags):
            out = held_out_rows(y, groups, _OUT_OF_BAG, int(rng.integers(2**32)))
            forest = Forest.grow(x[~out], y[~out], self.trees_per_bag, rng)
            judged = out[validation]
            votes[judged] += forest.votes(forest.leaves(x[validation[judged]]), self.n_classes)
            self.forests.append(forest)
            run.progress("growing trees", bag + 1, self.bags)
        return votes

    def _probabilities(self, x: Vectors) -> np.ndarray:
        assert self.columns is not None
        selected = self.columns.select(x)
        votes = (forest.votes(forest.leaves(selected), self.n_classes) for forest in self.forests)
        return sum(votes, np.zeros((len(selected), self.n_classes))) / len(self.forests)

    def _novelty(self, probabilities: np.ndarray, allowed: np.ndarray | bool = True) -> np.ndarray:
        used = self.density_points(probabilities.argmax(1)) & allowed
        used |= ~used.any(1, keepdims=True)
        features = confidence_features(probabilities)
        exponents = -cdist(features / self.bandwidths, self.points / self.bandwidths, "sqeuclidean") / 2
        return np.log(used.sum(1)) - logsumexp(np.where(used, exponents, -np.inf), 1)
