"""From the facts of candidate pairs to the chance that each is right. scripts/diff/fit.py remakes the weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

WEIGHTS = Path(__file__).with_name("scorer.safetensors")
LARGEST_LOG_ODDS = 15
_PASSES = 8


@dataclass(frozen=True)
class Scorer:
    """A network of two hidden layers, which gives the log-odds of one pair as if it had no rivals."""

    arrays: dict[str, NDArray[np.float32]]

    def log_odds(self, facts: NDArray[np.float32]) -> NDArray[np.float64]:
        rows = facts
        for name in ("first", "second"):
            rows = np.maximum(rows @ self.arrays[f"{name}.weights"] + self.arrays[f"{name}.bias"], 0)
        log_odds = rows @ self.arrays["last.weights"] + self.arrays["last.bias"]
        return log_odds.ravel().clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS).astype(np.float64)


@cache
def built_in_scorer() -> Scorer:
    return Scorer(load_file(WEIGHTS))


def chances(odds: Any, old: Any, new: Any, totals: Callable[[Any, Any], Any] = np.bincount) -> Any:
    """The chance of each pair, given that a function is in one pair at most.

    This is belief propagation as in Williams and Lau, "Approximate evaluation of marginal association probabilities
    with belief propagation" (2014). `totals` sums values by index; the training passes PyTorch's.
    """
    free = 1  # how far the pair's new function is left alone by its other suitors
    for _ in range(_PASSES):
        offers = odds * free
        claims = odds / (1 + totals(old, offers)[old] - offers)
        free = 1 / (1 + totals(new, claims)[new] - claims)
    offers = odds * free
    return offers / (1 + totals(old, offers)[old])
