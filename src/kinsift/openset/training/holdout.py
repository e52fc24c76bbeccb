"""Which samples a slow learner sets aside."""

from __future__ import annotations

import numpy as np

# A 5% threshold needs 19 scores; past a few thousand, more add nothing.
_FEWEST_GROUPS, _MOST_GROUPS = 40, 1500


def held_out_rows(y: np.ndarray, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask of whole groups, about `share` of them and up to twice that in a small set. Every class keeps a group."""
    names, group_of = np.unique(groups, return_inverse=True)
    rank = np.random.default_rng(seed).permutation(len(names))[group_of]
    first_of_class = np.full(y.max() + 1, len(names))
    np.minimum.at(first_of_class, y, rank)
    spare = np.setdiff1d(rank, first_of_class)[::-1]
    wanted = share * len(names)
    if wanted < _FEWEST_GROUPS:
        wanted = min(2 * wanted, _FEWEST_GROUPS)
    count = max(round(min(wanted, _MOST_GROUPS)), 1 if share > 0 else 0)
    return np.isin(rank, spare[:count])
