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

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import entr, logsumexp

from kinsift.openset.detectors.detector import unfitted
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
class Cow(Recognizer):
    bags: int = 30
    trees_per_bag: int = 4

    columns: Columns | None = None
    forests: list[Forest] = field(default_factory=list, repr=False)
    n_classes: int = 0
    points: np.ndarray = field(default_factory=unfitted, repr=False)
    point_classes: np.ndarray = field(default_factory=unfitted, repr=False)
    bandwidths: np.ndarray = field(default_factory=unfitted, repr=False)
    threshold: float = np.inf

    def consulted(self, nearest: np.ndarray) -> np.ndarray:
        """For samples given these classes, which points form their outlier detector."""
        return np.ones((len(nearest), len(self.points)), bool)

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        check_classes(data)
        rng = np.random.default_rng(run.seed)
        rows = by_class(np.arange(len(data.y)), data.y, _MOST_ROWS, _MOST_ROWS, rng)
        x, y, groups = flat(data.x[rows]), data.y[rows], data.groups[rows]
        self.n_classes, self.columns = data.n_classes, Columns.choose(x, y)
        probes = rng.permutation(len(y))[:_MOST_POINTS]
        votes = self._grow(self.columns.select(x), y, groups, probes, rng, run)
        if (tested := votes.any(1)).sum() > 1:
            probes, probabilities = probes[tested], votes[tested] / votes[tested].sum(1, keepdims=True)
        else:
            probabilities = self._probabilities(x[probes])
        self.points, self.point_classes = confidence_features(probabilities), y[probes]
        self.bandwidths = np.maximum(self.points.std(0) * len(probes) ** (-1 / 6), _LEAST_BANDWIDTH)  # Scott's rule
        known = self._novelty(probabilities, groups[probes, None] != groups[probes])
        self.threshold = float(np.quantile(known, KEPT_SHARE))
        return HeldOut(known)

    def recognize(self, x: Vectors) -> Recognition:
        novelty, nearest = np.empty(x.shape[0]), np.empty(x.shape[0], np.intp)
        for block in blocks(x.shape[0], _BLOCK):
            probabilities = self._probabilities(flat(x[block]))
            novelty[block], nearest[block] = self._novelty(probabilities), probabilities.argmax(1)
        return Recognition(novelty, nearest, published_rejects=novelty > self.threshold)

    def embed(self, x: Vectors) -> Vectors:
        return flat(x)

    def _grow(
        self, x: np.ndarray, y: np.ndarray, groups: np.ndarray, probes: np.ndarray, rng: np.random.Generator, run: Run
    ) -> np.ndarray:
        """Returns each probe's votes from the bags that lack it."""
        self.forests, votes = [], np.zeros((len(probes), self.n_classes))
        for bag in range(self.bags):
            out = held_out_rows(y, groups, _OUT_OF_BAG, int(rng.integers(2**32)))
            forest = Forest.grow(x[~out], y[~out], self.trees_per_bag, rng)
            votes[out[probes]] += forest.votes(forest.leaves(x[probes[out[probes]]]), self.n_classes)
            self.forests.append(forest)
            run.progress("growing trees", bag + 1, self.bags)
        return votes

    def _probabilities(self, x: Vectors) -> np.ndarray:
        assert self.columns is not None
        selected = self.columns.select(x)
        votes = (forest.votes(forest.leaves(selected), self.n_classes) for forest in self.forests)
        return sum(votes, np.zeros((len(selected), self.n_classes))) / len(self.forests)

    def _novelty(self, probabilities: np.ndarray, allowed: np.ndarray | bool = True) -> np.ndarray:
        used = self.consulted(probabilities.argmax(1)) & allowed
        used |= ~used.any(1, keepdims=True)
        features = confidence_features(probabilities)
        exponents = -cdist(features / self.bandwidths, self.points / self.bandwidths, "sqeuclidean") / 2
        return np.log(used.sum(1)) - logsumexp(np.where(used, exponents, -np.inf), 1)
