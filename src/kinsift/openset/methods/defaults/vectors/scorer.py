"""Asks an ensemble's members about rows: how novel each finds them, and which classes it supports."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import entr

from kinsift._util.setting_types import check_settings
from kinsift.openset.methods.defaults.vectors.ensemble import METRICS, Ensemble
from kinsift.openset.methods.defaults.vectors.local_kernel import LocalFit, LocalKernel
from kinsift.openset.methods.defaults.vectors.settings import ScoringSettings
from kinsift.openset.numerics.threads import even_slices, in_threads
from kinsift.openset.recognizer import Recognition, Vectors

CHUNK = 128  # rows that one thread scores at a time
# The members that follow the forest's entropy: a view, and what is read from its local fit.
KERNEL_MEMBERS = (
    ("weighted", "misfit"),
    ("leaves", "misfit"),
    ("plain", "misfit"),
    ("weighted", "gap"),
    ("plain", "gap"),
    ("whitened", "gap"),
)
Result = TypeVar("Result")


class MemberScores(NamedTuple):
    """What the members say of some rows, before they are weighted."""

    logs: np.ndarray  # rows x members: the logarithm of each one's novelty score
    beyond: np.ndarray  # trees stay certain however far out a row lies, so distance past all training rows adds in full
    classes: np.ndarray  # the ensemble's
    votes: np.ndarray  # rows x those
    fits: list[LocalFit]  # the one behind each kernel member

    def novelty(self, weights: np.ndarray) -> np.ndarray:
        return (self.logs * weights).sum(axis=1) + self.beyond

    def support(self, weights: np.ndarray) -> np.ndarray:
        """Rows x the ensemble's classes: the weighted mean of the votes and the fitted targets."""
        support = weights[0] * self.votes
        rows = np.arange(len(support))[:, None]
        for weight, fit in zip(weights[1:], self.fits, strict=True):
            support[rows, fit.classes] += weight * fit.fitted
        return support


class Scorer:
    """An ensemble with its training rows laid out for search."""

    def __init__(self, ensemble: Ensemble, settings: ScoringSettings) -> None:
        check_settings(settings)  # they may come from a file, and compiled code trusts them
        self.ensemble = ensemble
        self.settings = settings
        chunks = np.array_split(ensemble.rows, 1 + len(ensemble.rows) // (8 * CHUNK))
        parts = in_threads(lambda rows: ensemble.views(ensemble.x[rows]), chunks)
        self.kernels = {
            view: LocalKernel(np.concatenate([part[view] for part in parts]), ensemble.starts, METRICS[view], settings)
            for view in parts[0]
        }
        self.breadth = _breadth(self.kernels["plain"])

    def __deepcopy__(self, _: object) -> Scorer:
        return self  # large, and never changed

    def recognize(self, x: Vectors, weights: np.ndarray) -> Recognition:
        return Recognition.joined(self.in_chunks(x, lambda scores: recognition(scores, weights, self.settings)))

    def in_chunks(self, x: Vectors, digest: Callable[[MemberScores], Result]) -> list[Result]:
        """Score the rows a few at a time, keeping only what `digest` makes of each chunk's scores."""
        return in_threads(lambda rows: digest(self._member_scores(x[rows])), even_slices(x.shape[0], CHUNK))

    def _member_scores(self, x: Vectors) -> MemberScores:
        views = self.ensemble.views(x)
        votes = self.ensemble.forest.votes(views["leaves"], len(self.ensemble.classes))
        favoured = np.flatnonzero(votes >= self.settings.shortlist_votes)
        fits = {view: kernel.fit_around(views[view], favoured) for view, kernel in self.kernels.items()}

        members = [(fits[view], reading) for view, reading in KERNEL_MEMBERS if view in fits]
        entropy = entr(votes).sum(axis=1)
        scores = np.column_stack([entropy, *(getattr(fit, reading) for fit, reading in members)])
        beyond = np.log(np.maximum(fits["plain"].gap / self.breadth, 1))
        logs = np.log(self.settings.log_floor + scores)
        return MemberScores(logs, beyond, self.ensemble.classes, votes, [fit for fit, _ in members])


def recognition(scores: MemberScores, weights: np.ndarray, settings: ScoringSettings) -> Recognition:
    support = scores.support(weights)
    rows = np.arange(len(support))
    best = support.argmax(axis=1)
    best_support = support[rows, best]
    support[rows, best] = -np.inf
    second = support.argmax(axis=1)
    second_support = support[rows, second]  # -inf if there is just one class

    classes = scores.classes
    is_close = second_support >= settings.runner_up_ratio * best_support
    ratio = second_support / np.maximum(best_support, 1e-30)
    return Recognition(
        scores.novelty(weights),
        classes[best],
        runner_up=np.where(is_close, classes[second], -1),
        second=np.where(second != best, classes[second], -1),
        margin=1 - ratio.clip(0, 1),
    )


def _breadth(plain: LocalKernel) -> float:
    """The squared diameter of a ball around the training rows, on the scale of the plain kernel's gaps."""
    offsets = plain.rows - plain.rows.mean(axis=0)
    squared_radius = float(np.einsum("ij,ij->i", offsets, offsets).max())
    return max(4 * squared_radius / plain.mean_distance, 1)
