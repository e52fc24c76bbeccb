"""What some methods offer beyond `Recognizer`. A method declares one by inheriting from it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kinsift.openset.recognizer import Vectors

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


class MatchesTokens(ABC):
    """Compares sets of tokens, so that a similarity splits exactly among the tokens that two sets share."""

    @abstractmethod
    def neighbours(self, tokens: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The training rows most like one set, and their similarities, best first."""

    @abstractmethod
    def shares(self, tokens: np.ndarray, row: int) -> np.ndarray:
        """What each of `tokens` adds to its set's similarity to a training row. The shares add up to it."""

    @abstractmethod
    def holders(self, tokens: np.ndarray) -> np.ndarray:
        """How many classes hold each token."""
