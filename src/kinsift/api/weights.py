"""Sample weights as numbers of copies, which every method understands."""

from __future__ import annotations

from typing import Any

import numpy as np

from kinsift.errors import InputError

MOST_MEAN_COPIES = 10  # up to which whole numbers are taken as they are
MEAN_COPIES = 4  # to which any other weights are scaled


def copies_for(sample_weight: Any, count: int) -> np.ndarray:
    """How many times each of `count` samples is to be learned. A weight above 0 gives at least one copy."""
    weights = np.asarray(sample_weight, float)
    if weights.shape != (count,):
        raise InputError(f"sample_weight has shape {weights.shape}, but there are {count} samples")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and not negative")
    if not weights.any():
        raise InputError("every sample weight is zero")
    mean = weights[weights > 0].mean()
    if (weights == weights.round()).all() and mean <= MOST_MEAN_COPIES:
        return weights.astype(int)
    copies = np.maximum((weights * MEAN_COPIES / mean).round(), weights > 0).astype(int)
    return copies // np.gcd.reduce(copies)
