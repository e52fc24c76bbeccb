"""LIME and SP-LIME: Ribeiro, Singh and Guestrin, "Why should I trust you?" (2016)."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

KERNEL_WIDTH = 0.75
RIDGE = 1.0


def variant_masks(parts: int, trials: int, rng: np.random.Generator) -> np.ndarray:
    """For each variant, the parts that it keeps. The first is the sample itself."""
    masks = rng.random((trials, parts)) >= rng.random((trials, 1))
    masks[0] = True
    return masks


def lime_weights(masks: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """How much each part's presence raises the outcome, by a ridge fit to the variants, the near ones weighing most.

    scikit-learn's `Ridge` gives the same, but checking its input takes it longer than scoring a row's variants takes.
    """
    closeness = np.exp(-(1 - masks.mean(axis=1)) / KERNEL_WIDTH**2)
    centred = masks - closeness @ masks / closeness.sum()
    weighted = centred.T * closeness
    return np.linalg.solve(weighted @ centred + RIDGE * np.eye(masks.shape[1]), weighted @ (outcomes - outcomes[0]))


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
