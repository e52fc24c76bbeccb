"""Asks an ensemble's members about rows: how novel each finds them, and which classes it supports."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import entr

from kinsift._util.setting_types import check_settings
from kinsift.openset.methods.defaults.vectors.ensemble import METRICS, Ensemble
from kinsift.openset.methods.defaults.vectors.local_kernel import LocalFit, LocalKernel
from kinsift.openset.methods.defaults.vectors.screen import Band, Screen
from kinsift.openset.methods.defaults.vectors.settings import ScoringSettings
from kinsift.openset.numerics.threads import even_slices, in_threads
from kinsift.openset.recognizer import Recognition, Vectors

CHUNK, SCREENED_CHUNK = 128, 512  # rows that one thread scores at a time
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
# From Python 3.12 on, cached_property has no lock. This one is not the scorer's own, since a lock cannot be pickled.
_LAYING_OUT = threading.Lock()


class Answers(NamedTuple):
    novelty: np.ndarray
    support: np.ndarray  # rows x the ensemble's classes

    def take(self, rows: np.ndarray) -> Answers:
        return Answers(self.novelty[rows], self.support[rows])


class MemberScores(NamedTuple):
    """What the members say of some rows, before they are weighted."""

    logs: np.ndarray  # rows x members: the logarithm of each one's novelty score
    beyond: np.ndarray  # trees stay certain however far out a row lies, so distance past all training rows adds in full
    classes: np.ndarray  # the ensemble's
    votes: np.ndarray  # rows x those
    fits: list[LocalFit]  # the one behind each kernel member

    def answers(self, weights: np.ndarray) -> Answers:
        """A class's support is the weighted mean of its votes and its fitted targets."""
        support = weights[0] * self.votes
        rows = np.arange(len(support))[:, None]
        for weight, fit in zip(weights[1:], self.fits, strict=True):
            support[np.s_[:] if fit.classes is None else (rows, fit.classes)] += weight * fit.fitted
        return Answers((self.logs * weights).sum(axis=1) + self.beyond, support)


def cascade(quick: MemberScores, full: Callable[[np.ndarray], Answers], band: Band, weights: np.ndarray) -> Answers:
    """The quick answers where they are clear. `full` gives those of the other rows."""
    novelty, support = quick.answers(weights)
    doubtful = np.flatnonzero(band.is_doubtful(novelty, quick.votes))
    novelty = band.rescaled(novelty)
    if len(doubtful):
        novelty[doubtful], support[doubtful] = full(doubtful)
    return Answers(novelty, support)


class Scorer:
    """An ensemble with its training rows laid out for search."""

    def __init__(self, ensemble: Ensemble, settings: ScoringSettings) -> None:
        check_settings(settings)  # they may come from a file, and compiled code trusts them
        self.ensemble = ensemble
        self.settings = settings
        self._kernels: dict[str, LocalKernel] = {}

    def __deepcopy__(self, _: object) -> Scorer:
        return self  # large, and never changed

    @property
    def kernels(self) -> dict[str, LocalKernel]:
        """Laid out on first use, by one of the threads that ask."""
        if not self._kernels:
            with _LAYING_OUT:
                self._kernels = self._kernels or self._new_kernels()
        return self._kernels

    def _new_kernels(self) -> dict[str, LocalKernel]:
        ensemble = self.ensemble
        chunks = np.array_split(ensemble.rows, 1 + len(ensemble.rows) // (8 * CHUNK))
        parts = in_threads(lambda rows: ensemble.views(ensemble.x[rows]), chunks)
        return {
            view: LocalKernel(np.concatenate([part[view] for part in parts]), ensemble.starts, metric, self.settings)
            for view, metric in METRICS.items()
            if view in parts[0]
        }

    @cached_property
    def breadth(self) -> float:
        """The squared diameter of a ball around the training rows, on the scale of the plain kernel's gaps."""
        plain = self.kernels["plain"]
        offsets = plain.rows - plain.rows.mean(axis=0)
        squared_radius = float(np.einsum("ij,ij->i", offsets, offsets).max())
        return max(4 * squared_radius / plain.mean_distance, 1)

    def new_screen(self) -> Screen:
        return Screen.fit(self.kernels, self.breadth)

    def in_chunks(
        self, x: Vectors, digest: Callable[[dict[str, np.ndarray]], Result], size: int = CHUNK
    ) -> list[Result]:
        """What `digest` makes of the rows' views, a few rows at a time."""
        return in_threads(lambda rows: digest(self.ensemble.views(x[rows])), even_slices(x.shape[0], size))

    def full_scores(self, views: dict[str, np.ndarray], screen: Screen | None = None) -> MemberScores:
        votes = self._votes(views)
        favoured = np.flatnonzero(votes >= self.settings.shortlist_votes)
        fits = {}
        for view, kernel in self.kernels.items():
            if screen is None or view in screen.searched_views:
                fits[view] = kernel.fit_around(views[view], favoured)
            else:
                fits[view] = screen.kernels[view].fit_around(views[view])
        return self._member_scores(votes, fits, screen.breadth if screen else self.breadth)

    def quick_scores(self, views: dict[str, np.ndarray], screen: Screen) -> MemberScores:
        fits = {view: kernel.fit_around(views[view]) for view, kernel in screen.kernels.items()}
        return self._member_scores(self._votes(views), fits, screen.breadth)

    def _votes(self, views: dict[str, np.ndarray]) -> np.ndarray:
        return self.ensemble.forest.votes(views["reached"], len(self.ensemble.classes))

    def _member_scores(self, votes: np.ndarray, fits: dict[str, LocalFit], breadth: float) -> MemberScores:
        members = [(fits[view], reading) for view, reading in KERNEL_MEMBERS if view in fits]
        entropy = entr(votes).sum(axis=1)
        scores = np.column_stack([entropy, *(getattr(fit, reading) for fit, reading in members)])
        beyond = np.log(np.maximum(fits["plain"].gap / breadth, 1))
        logs = np.log(self.settings.log_floor + scores)
        return MemberScores(logs, beyond, self.ensemble.classes, votes, [fit for fit, _ in members])


class Scoring(NamedTuple):
    found: Recognition  # before any offset
    best_supported: np.ndarray  # the nearest class without the boosts, whose offset applies


def recognition(answers: Answers, classes: np.ndarray, boosts: np.ndarray, settings: ScoringSettings) -> Scoring:
    """`boosts` can change a name, but never make a stranger known."""
    support = answers.support * boosts[classes]
    rows = np.arange(len(support))
    best = support.argmax(axis=1)
    best_support = support[rows, best]
    support[rows, best] = -np.inf
    second = support.argmax(axis=1)
    second_support = support[rows, second]  # -inf if there is just one class

    is_close = second_support >= settings.runner_up_ratio * best_support
    ratio = second_support / np.maximum(best_support, 1e-30)
    found = Recognition(
        answers.novelty,
        classes[best],
        runner_up=np.where(is_close, classes[second], -1),
        second=np.where(second != best, classes[second], -1),
        margin=1 - ratio.clip(0, 1),
    )
    return Scoring(found, classes[answers.support.argmax(axis=1)])


def joined(parts: Sequence[Scoring]) -> Scoring:
    found, best_supported = zip(*parts, strict=True)
    return Scoring(Recognition.joined(found), np.concatenate(best_supported))
