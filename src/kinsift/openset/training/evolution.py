"""Evolution of networks by pairwise tournaments, mutation and inherited weights (Real et al. 2017)."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from kinsift.openset.encoders.registry import GRAPH_ENCODERS, TRACE_ENCODERS

POPULATION = 6
LOSSES = ("ce", "ce+mmf", "ii", "ii+mmf", "triplet", "triplet+mmf", "center", "arcface")
DETECTORS = ("knn", "centroid", "mahalanobis", "max-logit", "energy")
# Where each encoder starts, in the settings that mutate.
SHAPES: dict[str, dict[str, Any]] = {
    "mlp": {"hidden": [256], "input_dropout": 0.1},
    "cnn": {"width": 16, "dropout": 0.0},
    "resnet": {"width": 16, "blocks": 1},
    **{name: {"hidden": 32, "layers": 2, "dropout": 0.0} for name in GRAPH_ENCODERS},
    **{name: {"hidden": 64, "layers": 1, "dropout": 0.1} for name in TRACE_ENCODERS},
}
_MOST_LAYERS = 4
_DROPOUTS = (0.0, 0.1, 0.2, 0.4)

T = TypeVar("T")


@dataclass(frozen=True)
class Genome:
    encoder: str
    shape: dict[str, Any]  # the encoder's options
    learning_rate: float
    loss: str = "ce"
    detector: str = "knn"


@dataclass(frozen=True)
class Candidate:
    genome: Genome
    rounds: int = 0  # of training, its ancestors' included
    score: float = -1.0  # higher is better
    seconds: float = 0.0  # of one round on one split
    weights: list[dict[str, np.ndarray]] = field(default_factory=list, repr=False)  # one set for each split


@dataclass
class Search:
    """All that it takes to go on. The next candidate depends on these fields alone."""

    problem: str  # a digest of the data and the settings
    seed: int
    population: list[Candidate] = field(default_factory=list)
    tried: int = 0
    seconds: float = 0.0
    default_score: float | None = None  # of the method that the winner has to beat
    default_seconds: float = 0.0

    @property
    def best(self) -> Candidate:
        return max(self.population, key=lambda candidate: candidate.score)

    def advance(self, founder: Genome, trained: Callable[[Candidate], Candidate]) -> None:
        """Add one candidate. Once there are enough, it is the child of the better of two, and replaces the worse."""
        rng = np.random.default_rng([self.seed, self.tried])
        survivors = list(self.population)
        if len(survivors) < POPULATION:
            child = Candidate(mutated(mutated(founder, rng), rng) if survivors else founder)
        else:
            loser, winner = sorted(rng.choice(POPULATION, 2, replace=False), key=lambda place: survivors[place].score)
            child = replace(survivors[winner], genome=mutated(survivors[winner].genome, rng))
            del survivors[loser]
        self.population, self.tried = [*survivors, trained(child)], self.tried + 1


def mutated(genome: Genome, rng: np.random.Generator) -> Genome:
    """With another learning rate, loss or detector, or a change to the layers."""
    match rng.integers(5):
        case 0:
            rate = np.clip(genome.learning_rate * 2 ** rng.uniform(-1, 1), 1e-4, 0.1)
            return replace(genome, learning_rate=float(f"{rate:.2g}"))
        case 1:
            return replace(genome, loss=_another(LOSSES, genome.loss, rng))
        case 2:
            return replace(genome, detector=_another(DETECTORS, genome.detector, rng))
    shape = copy.deepcopy(genome.shape)
    name = sorted(shape)[rng.integers(len(shape))]
    if isinstance(shape[name], list):
        _change_layers(shape[name], rng)
    elif name.endswith("dropout"):
        shape[name] = _another(_DROPOUTS, shape[name], rng)
    elif name in ("layers", "blocks"):
        shape[name] = _another([n for n in (shape[name] - 1, shape[name] + 1) if 1 <= n <= _MOST_LAYERS], None, rng)
    else:
        shape[name] = _resized(shape[name], 128, rng)
    return replace(genome, shape=shape)


def _change_layers(widths: list[int], rng: np.random.Generator) -> None:
    """Insert, remove or resize one."""
    place = int(rng.integers(len(widths)))
    match _another([change for change in (-1, 0, 1) if 1 <= len(widths) + change <= _MOST_LAYERS], None, rng):
        case 1:
            widths.insert(place, widths[place])
        case -1:
            del widths[place]
        case _:
            widths[place] = _resized(widths[place], 1024, rng)


def _resized(width: int, widest: int, rng: np.random.Generator) -> int:
    return _another([each for each in (width // 2, 2 * width) if 8 <= each <= widest], None, rng)


def _another(choices: Sequence[T], current: T | None, rng: np.random.Generator) -> T:
    others = [choice for choice in choices if choice != current]
    return others[rng.integers(len(others))]
