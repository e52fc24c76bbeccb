"""What some methods offer beyond `Recognizer`. A method declares one by inheriting from it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kinsift.openset.recognizer import TrainingSet, Vectors

if TYPE_CHECKING:
    from kinsift.openset.encoders.net import Net


class HasNetwork(ABC):
    """Embeds with a PyTorch network."""

    if TYPE_CHECKING:

        @property
        def net(self) -> Net: ...

    @abstractmethod
    def use_encoder(self, encoder: Any) -> None:
        """Load the saved weights into a copy of the user's own module."""


class Attends(ABC):
    """Reads sequences, and can tell where its attention rests."""

    @abstractmethod
    def attention(self, x: Vectors) -> list[np.ndarray] | None:
        """For each sequence a weight per step, summing to 1. None if the encoder was built without attention."""


class Clusters(ABC):
    """Groups samples in a way of its own."""

    @abstractmethod
    def cluster(self, x: Vectors) -> np.ndarray:
        """A cluster number from 0 for each row."""


class InitialisesClasses(ABC):
    """Offers several ways to start the weights of an enrolled class."""

    @abstractmethod
    def with_initialisation(self, name: str) -> Self:
        """A copy that starts new classes in the named way."""


class Amends(ABC):
    """Takes up a small change of its samples without learning all of them again."""

    @abstractmethod
    def amend(self, data: TrainingSet) -> bool:
        """Score from now on as `refit` on `data` would, where the last held-out scores still hold.

        False means that nothing was done, because the change calls for a refit.
        """
