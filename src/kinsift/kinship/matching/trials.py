"""Which token sets to hold out, to measure a model on its own training samples."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kinsift._util.arrays import places_in_runs

FOLDS = 10
TRIAL_ROWS = 3000
TRIAL_ROWS_OF_CLASS = 50
QUERIES_PER_FOLD = 200  # of known samples, and again of unknown ones


def plan_folds(y: np.ndarray, groups: np.ndarray, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows to keep and rows to test. Each fold leaves out some classes whole, and some duplicate groups of the rest.

    A class that is left out no longer discounts what it holds. So where it shares a runtime with just one other
    class, it is the very stranger that is most likely to get a wrong name.
    """
    rng = np.random.default_rng(seed)
    class_order = rng.permutation(y.max() + 1)[y]
    group_fold = (rng.permutation(groups.max() + 1) % FOLDS)[groups]
    sampled = _trial_sample(class_order)
    for fold in range(FOLDS):
        unknown = sampled & (class_order % FOLDS == fold) & (y.max() > 0)
        kept = sampled & ~unknown & (group_fold != fold)
        known = sampled & ~unknown & ~kept & np.isin(y, y[kept])
        if kept.any():
            tested = [rng.permutation(np.flatnonzero(mask))[:QUERIES_PER_FOLD] for mask in (known, unknown)]
            yield np.flatnonzero(kept), np.concatenate(tested)


def _trial_sample(y: np.ndarray) -> np.ndarray:
    """A mask of the first rows of the first classes. Fewer classes discount less, so trials on these err to caution."""
    if len(y) <= TRIAL_ROWS:
        return np.ones(len(y), bool)
    order = np.argsort(y, kind="stable")
    ranks = places_in_runs(np.bincount(y))
    return np.isin(np.arange(len(y)), order[ranks < TRIAL_ROWS_OF_CLASS][:TRIAL_ROWS])
