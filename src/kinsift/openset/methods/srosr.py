"""SROSR (Zhang and Patel, "Sparse representation-based open set recognition", 2016).

A sample is written as a sparse combination of training samples, all of unit length. r_k is its error when only class
k's coefficients are kept, and the least error names the class. Each class has extreme-value models G of the upper tail
of its matched errors and H of the lower tail of the sums of its non-matched errors:

    novelty(x) = G(r_k) + w H(-sum_{j != k} r_j)

Checked against the authors' code, whose tail (a quarter) and w (0.3) these are. Departures: the tails are Weibull where
theirs are generalised Pareto; the code is a lasso on a sample of the training set; errors for the tails come from
leaving one sample out; a constant coordinate is added, so that a row's length counts. Their threshold of 0.09 belongs
to their tails and their data, and they ask the user to set it. So the published rule here passes 95% of known samples,
unless a `threshold` is given.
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
from kinsift.openset.distance_guard import DistanceGuarded
from kinsift.openset.numerics.extreme_values import WeibullTails
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors
from kinsift.openset.thinning import by_class
from kinsift.openset.training.samples import (
    KEPT_SHARE,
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
class SparseRepresentation(DistanceGuarded, Recognizer):
    most_atoms: Count = 600
    penalty: NonNegative = 0.02
    lift: NonNegative = 0.1  # the constant coordinate, as a share of a typical row's length
    tail: Annotated[Positive, between(0, 1)] = 0.25
    weight: NonNegative = 0.3
    threshold: NonNegative | None = None
    tie_break: NonNegative = 0.01  # the models reach 1 soon after the tail, and the error itself orders the rest
    admm_rounds: Count = 40
    admm_rho: Positive = 0.3
    admm_relaxation: Annotated[float, between(1, 2)] = 1.7

    atoms: Vectors = learned(unfitted)
    starts: np.ndarray = learned(unfitted)  # of each class among the atoms
    constant: float = learned(float)  # its square
    matched: WeibullTails | None = learned()
    unmatched: WeibullTails | None = learned()
    published_threshold: float = learned(float)

    def __post_init__(self) -> None:
        check_settings(self)

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        check_classes(data)
        rng = np.random.default_rng(run.seed)
        atoms = by_class(np.arange(len(data.y)), data.y, self.most_atoms, self.most_atoms, rng)
        self.atoms = flat(data.x[atoms]).astype(float)
        self.starts = np.unique(data.y[atoms], return_index=True)[1]
        self.constant = self.lift**2 * float(np.median(squared_lengths(self.atoms))) + 1e-12
        vars(self).pop("_coder", None)
        rows, errors = self._errors_of_left_out(data, atoms, rng)
        y = data.y[rows]
        fused, fold_of = np.empty(len(y)), np.arange(len(y)) % _FOLDS
        for fold in np.unique(fold_of):
            tested = fold_of == fold
            self._fit_tails(errors[~tested], y[~tested])
            fused[tested] = self._fused_tails(errors[tested])
        self._fit_tails(errors, y)
        self.published_threshold = float(np.quantile(fused, KEPT_SHARE)) if self.threshold is None else self.threshold
        scores = fused + self.tie_break * errors.min(1)
        self.fit_guard(data.x, data.y, scores)
        return HeldOut(self.guarded(data.x[rows], scores), rows=rows, nearest=errors.argmin(1))

    def _errors_of_left_out(
        self, data: TrainingSet, atoms: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some rows, and their errors when each is coded without itself and its duplicates."""
        rows = rng.permutation(len(data.y))[:_MOST_VALIDATED]
        excluded = data.groups[rows, None] == data.groups[atoms]
        # A sample whose whole class is excluded is no longer a known one.
        usable = ((data.y[rows, None] == data.y[atoms]) & ~excluded).any(1)
        if usable.sum() < _FOLDS:
            return rows, self.errors(data.x[rows])
        return rows[usable], self.errors(data.x[rows[usable]], excluded[usable])

    def recognize(self, x: Vectors) -> Recognition:
        errors = self.errors(x)
        fused = self._fused_tails(errors)
        novelty = self.guarded(x, fused + self.tie_break * errors.min(1))
        return Recognition(novelty, errors.argmin(1), published_rejects=fused > self.published_threshold)

    def embed(self, x: Vectors) -> Vectors:
        return flat(x)

    def errors(self, x: Vectors, excluded: np.ndarray | None = None) -> np.ndarray:
        """r_k for each row and class, without the atoms that are excluded for the row."""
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

    def _fused_tails(self, errors: np.ndarray) -> np.ndarray:
        assert self.matched and self.unmatched
        least, nearest = errors.min(1), errors.argmin(1)
        return self.matched.cdf(least, nearest) + self.weight * self.unmatched.cdf(least - errors.sum(1), nearest)
