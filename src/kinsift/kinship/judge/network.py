"""A few small networks whose log-odds are averaged. They need only NumPy to run."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_FARTHEST = 5  # standard deviations: an unheard-of fact counts like a rare one


class Scaling(NamedTuple):
    """Facts range over many orders of magnitude, so the networks see their logarithms, standardised."""

    units: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    def inputs(self, facts: np.ndarray) -> np.ndarray:
        """A missing fact is given as the mean."""
        standardised = (compressed(facts, self.units) - self.means) / self.deviations
        return np.where(np.isnan(facts), 0, standardised.clip(-_FARTHEST, _FARTHEST))


def compressed(facts: np.ndarray, units: np.ndarray) -> np.ndarray:
    return np.sign(facts) * np.log1p(np.abs(facts) / units)


class Networks(NamedTuple):
    """Weights are networks x inputs x outputs, and biases networks x 1 x outputs."""

    first_weights: np.ndarray
    first_biases: np.ndarray
    second_weights: np.ndarray
    second_biases: np.ndarray
    last_weights: np.ndarray
    last_biases: np.ndarray

    def log_odds(self, inputs: np.ndarray) -> np.ndarray:
        """One for each row of inputs."""
        hidden = np.maximum(inputs @ self.first_weights + self.first_biases, 0)
        hidden = np.maximum(hidden @ self.second_weights + self.second_biases, 0)
        return (hidden @ self.last_weights + self.last_biases).mean(axis=(0, 2))
