"""SROSR (Zhang and Patel, "Sparse representation-based open set recognition", 2016).

A sample is written as a sparse combination of training samples, all of unit length. r_k is its error when only class
k's coefficients are kept, and the least error names the class. Each class has extreme-value models G of the upper tail
of its matched errors and H of the lower tail of the sums of its non-matched errors:

    novelty(x) = G(r_k) + w H(-sum_{j != k} r_j)

Checked against the authors' code, whose tail (a quarter), w (0.3) and threshold (0.09) these are. Departures: the
tails are Weibull where theirs are generalised Pareto; the code is a lasso on a sample of the training set; errors for
the tails come from leaving one sample out; a constant coordinate is added, so that a row's length counts.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    Count,
    NonNegative,
    Positive,
    between,
    check_settings,
)
from kinsift.openset.detectors.detector import unfitted
from kinsift.openset.numerics.extreme_values import WeibullTails
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors
from kinsift.openset.thinning import by_class
from kinsift.openset.training.samples import (
    blocks,
    check_classes,
    dense,
    flat,
    split_by_class,
    squared_lengths,
)

_MOST_VALIDATED, _FOLDS, _BLOCK = 1500, 4, 256
_FEWEST_FOR_A_TAIL = 12


class Lasso:
    """min |y - D a|^2 / 2 + penalty |a|_1 by a fixed number of ADMM rounds, from D'D and the rows of y'D."""

    def __init__(self, gram: np.ndarray, penalty: float, rounds: int, rho: float, relaxation: float) -> None:
        self._inverse = np.linalg.inv(gram / rho + np.eye(len(gram)))
        self._cut = penalty / rho
        self._rounds, self._rho, self._relaxation = rounds, rho, relaxation

    def solve(self, products: np.ndarray, excluded: np.ndarray | None = None) -> np.ndarray:
        cut = self._cut if excluded is None else np.where(excluded, np.inf, self._cut)
        start = products @ self._inverse / self._rho
        codes, dual = np.zeros_like(start), np.zeros_like(start)
        for _ in range(self._rounds):
            least_squares = start + (codes - dual) @ self._inverse
            relaxed = self._relaxation * least_squares + (1 - self._relaxation) * codes + dual
            dual = np.clip(relaxed, -cut, cut)
            codes = relaxed - dual  # soft thresholding
        return codes


@dataclass(kw_only=True)
class SparseRepresentation(Recognizer):
    most_atoms: Count = 600
    penalty: NonNegative = 0.02
    lift: NonNegative = 0.1  # the constant coordinate, as a share of a typical row's length
    tail: Annotated[Positive, between(0, 1)] = 0.25
    weight: NonNegative = 0.3
    threshold: float = 0.09
    tie_break: NonNegative = 0.01  # the models reach 1 soon after the tail, and the error itself orders the rest
    admm_rounds: Count = 40
    admm_rho: Positive = 0.3
    admm_relaxation: Annotated[float, between(1, 2)] = 1.7

    atoms: Vectors = learned(unfitted)
    starts: np.ndarray = learned(unfitted)  # of each class among the atoms
    constant: float = learned(float)  # its square
    matched: WeibullTails | None = learned()
    unmatched: WeibullTails | None = learned()

    def __post_init__(self) -> None:
        check_settings(self)

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        check_classes(data)
        rng, everything = np.random.default_rng(run.seed), np.arange(len(data.y))
        chosen = by_class(everything, data.y, self.most_atoms, self.most_atoms, rng)
        self.atoms = flat(data.x[chosen]).astype(float)
        self.starts = np.unique(data.y[chosen], return_index=True)[1]
        self.constant = self.lift**2 * float(np.median(squared_lengths(self.atoms))) + 1e-12
        vars(self).pop("_coder", None)
        validation = rng.permutation(everything)[:_MOST_VALIDATED]
        excluded = data.groups[validation, None] == data.groups[chosen]
        # A sample whose whole class is excluded is no longer a known one.
        usable = ((data.y[validation, None] == data.y[chosen]) & ~excluded).any(1)
        if usable.sum() >= _FOLDS:
            validation, excluded = validation[usable], excluded[usable]
        errors, y = self.errors(data.x[validation], excluded if usable.sum() >= _FOLDS else None), data.y[validation]
        fold_of, scores = np.arange(len(y)) % _FOLDS, []
        for fold in np.unique(fold_of):
            self._fit_tails(errors[fold_of != fold], y[fold_of != fold])
            scores.append(self._judge(errors[fold_of == fold]).novelty)
        self._fit_tails(errors, y)
        return HeldOut(np.concatenate(scores))

    def recognize(self, x: Vectors) -> Recognition:
        return self._judge(self.errors(x))

    def embed(self, x: Vectors) -> Vectors:
        return flat(x)

    def errors(self, x: Vectors, excluded: np.ndarray | None = None) -> np.ndarray:
        """r_k for each row and class, without the atoms that are excluded to the row."""
        lasso, within_classes = self._coder
        squares = np.empty((x.shape[0], len(self.starts)))
        for block in blocks(x.shape[0], _BLOCK):
            products = self._cosines(flat(x[block]).astype(float))
            codes = lasso.solve(products, None if excluded is None else excluded[block])
            squares[block] = 1 + np.add.reduceat(codes * (codes @ within_classes - 2 * products), self.starts, 1)
        return np.sqrt(np.maximum(squares, 0))

    @cached_property
    def _coder(self) -> tuple[Lasso, np.ndarray]:
        gram = self._cosines(self.atoms)
        classes = np.searchsorted(self.starts, np.arange(len(gram)), "right")
        lasso = Lasso(gram, self.penalty, self.admm_rounds, self.admm_rho, self.admm_relaxation)
        return lasso, gram * (classes[:, None] == classes)

    def _cosines(self, rows: Vectors) -> np.ndarray:
        lengths = [np.sqrt(squared_lengths(each) + self.constant) for each in (rows, self.atoms)]
        return (dense(rows @ self.atoms.T) + self.constant) / np.outer(*lengths)

    def _fit_tails(self, errors: np.ndarray, y: np.ndarray) -> None:
        own = errors[np.arange(len(y)), y]
        self.matched, self.unmatched = self._tails(own, y), self._tails(own - errors.sum(1), y)

    def _tails(self, values: np.ndarray, y: np.ndarray) -> WeibullTails:
        samples = [
            own if len(own) >= _FEWEST_FOR_A_TAIL else values for own in split_by_class(values, y, len(self.starts))
        ]
        tails = [np.sort(sample)[-int(np.ceil(self.tail * len(sample))) :] for sample in samples]
        return WeibullTails.fit(tails, len(values), origin=max(values.std() / 10, 1e-9))

    def _judge(self, errors: np.ndarray) -> Recognition:
        assert self.matched and self.unmatched
        least, nearest = errors.min(1), errors.argmin(1)
        fused = self.matched.cdf(least, nearest) + self.weight * self.unmatched.cdf(least - errors.sum(1), nearest)
        return Recognition(fused + self.tie_break * least, nearest, published_rejects=fused > self.threshold)
