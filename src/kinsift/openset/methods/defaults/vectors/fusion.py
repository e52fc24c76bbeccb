"""How much each member of the ensemble counts, learned by leaving classes out."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, softmax

# The forest's entropy; the misfits by weighted columns, by leaves and by all columns; the gaps by weighted columns, by
# all columns and, where the ensemble has them, by whitened directions.
PRIOR = np.array([0.35, 0.25, 0.15, 0.15, 0.05, 0.05, 0.2])
PAIRS = 2000  # from each trial
STEEPNESS = 8  # of the smooth step that counts a misordered pair, per standard deviation
NEGLIGIBLE_ERROR = 0.002


def learn_weights(
    trials: list[tuple[np.ndarray, np.ndarray]], count: int, n_classes: int, rng: np.random.Generator
) -> np.ndarray:
    """Minimise a smooth 1 - AUROC. Each trial holds `count` members' scores of known rows and of strangers.

    A few classes say little about the next one, so the fewer they are, the closer the weights stay to the prior.
    """
    from scipy.optimize import minimize

    prior = PRIOR[:count] / PRIOR[:count].sum()
    pairs = [
        rng.choice(strangers, PAIRS) - rng.choice(known, PAIRS)
        for known, strangers in trials
        if len(known) and len(strangers)
    ]
    if n_classes < 3 or not pairs:
        return prior
    margins = np.vstack(pairs)
    margins *= STEEPNESS / max(np.std(margins @ prior), 1e-9)
    stiffness = 1 / (n_classes - 2)

    def loss(shift: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(np.log(prior) + shift)
        wrong = expit(-margins @ weights)
        error = wrong.mean() + NEGLIGIBLE_ERROR
        slope_by_weight = -(wrong * (1 - wrong)) @ margins / (len(wrong) * error)
        slope_by_shift = weights * (slope_by_weight - slope_by_weight @ weights)  # through the softmax
        return np.log(error) + stiffness * shift @ shift, slope_by_shift + 2 * stiffness * shift

    shift = minimize(loss, np.zeros(count), jac=True).x
    # Rounded, so that the last bits of a matrix product cannot change the model.
    return softmax(np.log(prior) + shift).round(3)
