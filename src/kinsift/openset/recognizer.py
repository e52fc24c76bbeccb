"""What every open-set method offers. Higher scores always mean more novel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TypeAlias

import numpy as np
from scipy import sparse

from kinsift._util.progress import Progress, silent

# One sample per row: a dense or sparse table, or N x C x H x W images.
Vectors: TypeAlias = np.ndarray | sparse.csr_array


@dataclass(frozen=True)
class TrainingSet:
    """Labelled vectors. `y` runs from 0 without gaps; rows of one group are duplicates and must never be split."""

    x: Vectors
    y: np.ndarray
    groups: np.ndarray
    background: Vectors | None = None
    background_labels: np.ndarray | None = None
    unlabelled: Vectors | None = None
    dates: np.ndarray | None = None  # in days, and NaN where missing
    weights: np.ndarray | None = None  # how many samples each row stands for, where others were left out

    @property
    def n_classes(self) -> int:
        return int(self.y.max()) + 1


@dataclass(frozen=True)
class Run:
    """How to fit, as opposed to what."""

    seed: int = 0
    device: str = "auto"
    progress: Progress = silent


@dataclass(frozen=True)
class Recognition:
    """One entry per sample, which never depends on the other samples."""

    novelty: np.ndarray
    nearest: np.ndarray
    runner_up: np.ndarray | None = None  # a second class that fits about as well, or -1
    published_rejects: np.ndarray | None = None  # the decision of the method's own paper, where it has one
    second: np.ndarray | None = None  # the next class, however badly it fits; -1 only if there is none
    margin: np.ndarray | None = None  # 1 - the second class's support / the nearest one's, from 0 to 1
    chance: np.ndarray | None = None  # that the sample is of the nearest class, where the method itself can tell
    # A few columns each: the classes that hold a part of the sample, or -1, and the size of that part, from 0 to 1.
    sharers: np.ndarray | None = None
    shares: np.ndarray | None = None
    undecidable: np.ndarray | None = None  # whether all that sets it apart from the nearest class is hidden from view

    @classmethod
    def joined(cls, parts: Sequence[Recognition]) -> Recognition:
        """Those of several batches, end to end."""
        given = [each.name for each in fields(cls) if getattr(parts[0], each.name) is not None]
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in given})


@dataclass(frozen=True)
class HeldOut:
    """Novelty scores of training samples, from which the threshold is set.

    `known` were scored without themselves and their duplicates. `unknown` were scored without their whole class.
    """

    known: np.ndarray
    unknown: np.ndarray = field(default_factory=lambda: np.empty(0))
    unknown_classes: np.ndarray | None = None  # the class of each of `unknown`
    loosest: float | None = None  # where scores have a fixed meaning: how far the threshold may be loosened
    ceiling: float = np.inf  # and the score past which nothing is named, even if that rejects more known samples
    floor: float = -np.inf  # and the score up to which all is named. With an equal `ceiling`, it is the threshold
    classes_kept: float = 1.0  # the share of the classes against which `unknown` were scored
    usual_named: float | None = None  # the share of strangers that its threshold is known to name, from other data

    # For each of `known`. They give rates by class and the confidence.
    rows: np.ndarray | None = None  # its row in the training set
    nearest: np.ndarray | None = None  # the class that it was given
    margins: np.ndarray | None = None  # as in `Recognition.margin`
    weights: np.ndarray | None = None  # how many samples it stands for, if they were not drawn evenly
    groups: np.ndarray | None = None  # for each training row, where the method has also grouped near-duplicates

    unknown_margins: np.ndarray | None = None  # for each of `unknown`. They set how sure a name must be


class Recognizer(ABC):
    """An open-set method.

    Subclasses are dataclasses. Their plain fields are settings, and those made by `learned()` are what fitting fills
    in. A model file holds both: numbers, text, lists, dicts with text keys, arrays, sparse arrays and other registered
    dataclasses. Anything derived is a `cached_property`.
    """

    # True where the method's published rule, not the calibrated threshold, decides by default.
    prefers_published_rule = False

    @property
    def rows_worth_keeping(self) -> int | None:
        """Past so many training samples, the largest classes are cut."""
        return None

    def rows_learned(self, sizes: np.ndarray) -> np.ndarray:
        """How many samples it learns from, in classes of these sizes."""
        return sizes

    @abstractmethod
    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        """Learn the classes afresh."""

    @abstractmethod
    def recognize(self, x: Vectors) -> Recognition:
        """Score each row and name its nearest class."""

    @abstractmethod
    def embed(self, x: Vectors) -> Vectors:
        """Rows in which Euclidean distance is meaningful: for neighbours, clusters and maps."""

    def class_support(self, x: Vectors) -> np.ndarray | None:
        """Rows x classes: how well each class fits, from about 0 upwards. None if the method cannot say."""
        return None

    def refit(self, data: TrainingSet, run: Run) -> HeldOut:
        """Take up added, removed or relabelled samples in seconds.

        `data` is the whole new training set, and class numbers may have changed. The result depends only on `data`
        and on what `fit` learned, never on earlier refits. Methods that fit slowly override this.
        """
        return self.fit(data, run)

    def narrow(self, data: TrainingSet, classes: np.ndarray, run: Run) -> HeldOut | None:
        """Forget all samples but `data`, whose classes were numbered `classes`. None means that the threshold holds.

        Methods whose refit is mostly calibration override this.
        """
        return self.refit(data, run)
