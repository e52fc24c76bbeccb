"""Open-set nearest neighbour (Mendes Júnior et al., "Nearest neighbors distance ratio open-set classifier", 2017).

With t the nearest training sample and u the nearest of any other class,

    novelty(x) = d(x, t) / d(x, u)

and the published rule rejects above T, the cut with the best normalised accuracy (the mean of the accuracies on known
and on unknown samples) when half of the classes play the unknown. The paper halves the samples too, and searches a
grid; here each sample is left out in turn with its duplicates, and every cut is tried. Checked against summaries of
the paper.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinsift._util.fields import learned
from kinsift.openset.detectors.detector import unfitted
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors
from kinsift.openset.training.samples import blocks, check_classes, dense, flat, squared_lengths

_MOST_VALIDATED = 1000
_BLOCK_CELLS = 1 << 23
# For when the classes are too few to simulate unknowns, or the samples too few to leave any out.
_UNTUNED_RATIO = 0.8


@dataclass(kw_only=True)
class NearestNeighbourRatio(Recognizer):
    x: Vectors = learned(unfitted)
    y: np.ndarray = learned(unfitted)
    threshold: float = learned(float)

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        check_classes(data)
        self.x, self.y = data.x, data.y
        rng = np.random.default_rng(run.seed)
        first_group_of_class = data.groups[np.unique(data.y, return_index=True)[1]]
        has_several_groups = np.bincount(data.y, data.groups != first_group_of_class[data.y]) > 0
        validation = rng.permutation(np.flatnonzero(has_several_groups[data.y]))[:_MOST_VALIDATED]
        self.threshold = _UNTUNED_RATIO
        if not len(validation):
            return HeldOut(np.array([_UNTUNED_RATIO]))
        if data.n_classes > 2:
            playing_known = rng.permutation(data.n_classes) < (data.n_classes + 1) // 2
            ratios, nearest = self._ratios(
                data.x[validation], data.groups[validation], data.groups, playing_known[data.y]
            )
            self.threshold = best_cut(ratios, nearest == data.y[validation], playing_known[data.y[validation]])
        ratios, nearest = self._ratios(data.x[validation], data.groups[validation], data.groups)
        return HeldOut(ratios, rows=validation, nearest=nearest)

    def recognize(self, x: Vectors) -> Recognition:
        ratios, nearest = self._ratios(x)
        return Recognition(ratios, nearest, published_rejects=ratios > self.threshold)

    def embed(self, x: Vectors) -> Vectors:
        return flat(x)

    def _ratios(
        self,
        x: Vectors,
        own_groups: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        allowed: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        references = flat(self.x)
        halves = squared_lengths(references) / 2 + (0 if allowed is None else np.where(allowed, 0, np.inf))
        transposed = references.T if isinstance(references, np.ndarray) else references.T.tocsr()
        ratios, nearest = np.ones(x.shape[0]), np.empty(x.shape[0], np.intp)
        for block in blocks(x.shape[0], _BLOCK_CELLS // len(self.y)):
            queries = flat(x[block])
            ranks = dense(queries @ transposed)
            np.subtract(halves, ranks, out=ranks)
            if own_groups is not None:
                ranks[own_groups[block, None] == groups] = np.inf
            first = ranks.argmin(1)
            nearest[block] = self.y[first]
            np.putmask(ranks, nearest[block, None] == self.y, np.inf)
            # The products rank the references, but lose the digits of small distances.
            near = squared_lengths((queries - references[first]).astype(float))
            far = squared_lengths((queries - references[ranks.argmin(1)]).astype(float))
            np.divide(near, far, out=ratios[block], where=near < far)
        return np.sqrt(ratios), nearest


def best_cut(ratios: np.ndarray, right: np.ndarray, known: np.ndarray) -> float:
    """The threshold with the best normalised accuracy, half-way to the next ratio."""
    if known.all() or not known.any():
        return _UNTUNED_RATIO
    cuts, place = np.unique(ratios, return_inverse=True)
    # Accepting a sample gains a share of the known ones if it is rightly named, or loses a share of the unknown.
    gains = np.where(known, right / known.sum(), -1 / (~known).sum())
    best = np.bincount(place, gains).cumsum().argmax()
    return float(cuts[best : best + 2].mean())
