"""LIME and SP-LIME: Ribeiro, Singh and Guestrin, "Why should I trust you?" (2016)."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from kinsift.openset.numerics.blas import one_blas_thread

KERNEL_WIDTH = 0.75


def lime_weights(
    outcome: Callable[[np.ndarray], np.ndarray], parts: int, trials: int, rng: np.random.Generator
) -> np.ndarray:
    """How much each part's presence raises `outcome`, by a linear fit to variants, the near ones weighing most."""
    from sklearn.linear_model import Ridge

    masks = rng.random((trials, parts)) >= rng.random((trials, 1))
    masks[0] = True
    closeness = np.exp(-(1 - masks.mean(axis=1)) / KERNEL_WIDTH**2)
    outcomes = outcome(masks)
    with one_blas_thread():
        return Ridge().fit(masks, outcomes, closeness).coef_


def submodular_pick(explanations: Sequence[Mapping[Hashable, float]], count: int) -> list[int]:
    """The explanations that, taken greedily, cover most of the important features. Stops when none adds any."""
    totals: dict[Hashable, float] = {}
    for weights in explanations:
        for feature, weight in weights.items():
            totals[feature] = totals.get(feature, 0) + abs(weight)
    uncovered = {feature: total**0.5 for feature, total in totals.items()}
    picked: list[int] = []
    while len(picked) < count and any(uncovered.values()):
        picked.append(int(np.argmax([sum(uncovered[feature] for feature in weights) for weights in explanations])))
        uncovered |= dict.fromkeys(explanations[picked[-1]], 0.0)
    return picked
