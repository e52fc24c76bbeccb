"""How sure a name must be, so that few of the names that are given are wrong."""

from __future__ import annotations

import numpy as np

# Where families overlap, nearly all names are only just sure enough. Even then, at most a tenth are wrong.
LOWEST_BAR = 0.9
HIGHEST_BAR = 0.95  # past it, mostly right names are lost
STRANGERS_NAMED = 0.2


def least_confidence(strangers_confidence: np.ndarray, is_accepted: np.ndarray) -> float:
    """Raised where many samples of left-out classes pass the threshold: their names are the less sure ones."""
    if not len(is_accepted):
        return LOWEST_BAR
    bar = np.quantile(np.where(is_accepted, strangers_confidence, 0), 1 - STRANGERS_NAMED)
    return round(float(np.clip(bar, LOWEST_BAR, HIGHEST_BAR)), 3)
