"""What turns one kind of sample into vectors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from kinsift._util.columns import ModelColumns
from kinsift.errors import InputError, UnfitSamplesError
from kinsift.features.far_rows import FarRows

Converted = TypeVar("Converted")


class Featurizer(ABC):
    """Subclasses are dataclasses, with settings and `learned()` fields as a `Recognizer` has. They never see labels."""

    @property
    def input_columns(self) -> list[str] | None:
        """The columns that a table must have."""
        return None

    @property
    def matches_columns_by_name(self) -> bool:
        return False

    @property
    def model_columns(self) -> ModelColumns | None:
        """What a reader must know to take a table's columns as they were taken in training."""
        return None

    @property
    def names(self) -> list[str] | None:
        """What each output column means, where that can be said."""
        return None

    @property
    def sources(self) -> list[str] | None:
        """The input column behind each output column."""
        return None

    @property
    def chosen_views(self) -> tuple[str, ...] | None:
        """Which sides of a sample are looked at, where there is a choice."""
        return None

    def far_rows(self, x: Any, digests: np.ndarray, false_unknown_rate: float) -> FarRows | None:
        """What finds the samples that lie far beyond these rows of this featurizer, if anything does."""
        return None

    def for_own_encoder(self) -> Self:
        """This featurizer, unfitted, for a user's module, whose input width cannot follow the data."""
        return self

    def fit(self, samples: Any) -> Self:
        """Learn what `transform` needs, such as column names. Not repeated when families are enrolled."""
        return self

    @abstractmethod
    def transform(self, samples: Any) -> np.ndarray | sparse.csr_array:
        """One row per sample, independent of the others.

        Raises `UnfitSamplesError` for the samples that cannot be used, or `InputError` if none can.
        """

    @property
    def is_outdated(self) -> bool:
        """Whether this release knows more common code than the one that made the model's rows."""
        return False

    @property
    def comparable_as(self) -> str | None:
        """Equal for featurizers whose rows can be compared. None means that only an equal featurizer's can."""
        return None

    def updated(self) -> Self:
        """The same settings, with what this release knows."""
        return self

    def sifted(self, x: Any) -> Any:
        """An outdated featurizer's rows, as near as can be to what the updated one would give."""
        return x

    def lacks_own_code(self, x: Any) -> np.ndarray:
        """A mask of the rows that hold nothing by which a family could be told."""
        return np.zeros(x.shape[0], bool)

    @property
    def condense(self) -> Callable[[Any], Any]:
        """Gives a program's stand-in, which the other methods also take, so that training need not hold them all."""
        return _unchanged

    def landmarks(self, samples: Any) -> sparse.csr_array | None:
        """Per sample, where some of its features lie, so that an explanation can point into a known sample."""
        return None

    def steps_kept(self, trace: Any) -> np.ndarray:
        """The places of the calls that a trace's row holds."""
        return np.arange(len(trace))


def _unchanged(sample: Any) -> Any:
    return sample


def each_sample(convert: Callable[[Any], Converted], samples: Iterable[Any]) -> Iterator[Converted]:
    """Convert the samples one by one. Those that raise `InputError` are reported together, at the end."""
    reasons = {}
    for position, sample in enumerate(samples):
        try:
            yield convert(sample)
        except InputError as error:
            reasons[position] = str(error)
    if reasons:
        raise UnfitSamplesError(reasons)
