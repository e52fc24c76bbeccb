"""What the rest of kinsift may ask of the method for programs, beyond `Recognizer`."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from kinsift.openset.recognizer import Vectors


class MatchesTokens(ABC):
    """Compares sets of tokens, so that a similarity splits among the tokens that two sets share.

    A `query` is one row, laid out as `kinship.token_sets` describes.
    """

    @abstractmethod
    def neighbours(self, query: Vectors, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The training rows most like the query, and their similarities, best first."""

    @abstractmethod
    def shares(self, query: Vectors, row: int) -> np.ndarray:
        """What each of the query's tokens adds to its similarity to a training row."""

    @abstractmethod
    def similarities(self, query: Vectors, x: Vectors) -> np.ndarray:
        """The query's similarity to each row of `x`, on the scale of `neighbours`."""

    @abstractmethod
    def group(self, x: Vectors) -> np.ndarray:
        """A number for each of some thousands of rows, equal for those of one family."""

    @abstractmethod
    def holders(self, tokens: np.ndarray) -> np.ndarray:
        """How many classes hold each token. One that the background holds counts as held by very many."""

    @abstractmethod
    def weights_of(self, tokens: np.ndarray) -> np.ndarray:
        """From 0 to 1, lower the more classes hold a token."""
