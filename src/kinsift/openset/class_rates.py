"""Each class's own share of rejected samples, from the few of them that were held out.

A class's count is pulled towards the rate of other classes of its size, as strongly as a beta-binomial model finds
that classes agree (empirical Bayes).
"""

from __future__ import annotations

import numpy as np

STRENGTHS = 2.0 ** np.arange(9)  # that are tried for the prior, in samples
PULL_TO_OVERALL = 10  # on the rate of a band of sizes, in samples


def class_rates(rejected: np.ndarray, classes: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The first three have an entry for each held-out sample, and `sizes` counts each class's distinct samples.

    A class of one sample cannot be tested. It has the rate of those that were tested with one left, or else NaN.
    """
    from scipy.special import betaln  # slow to import, and classifying does without it

    tested = np.bincount(classes, minlength=len(sizes))
    class_weights = np.bincount(classes, weights, len(sizes))
    failed = tested * np.bincount(classes, weights * rejected, len(sizes)) / class_weights.clip(1e-30)

    band = np.ceil(np.log2(sizes.clip(2))).astype(int)  # 1 and 2, 3 and 4, 5 to 8, and so on
    others_failed = np.bincount(band, failed)[band] - failed
    others_tested = np.bincount(band, tested)[band] - tested
    overall = (np.average(rejected, weights=weights) * len(rejected) + 0.5) / (len(rejected) + 1)
    prior = (others_failed + PULL_TO_OVERALL * overall) / (others_tested + PULL_TO_OVERALL)

    def log_likelihood(strength: float) -> float:
        for_it, against = strength * prior, strength * (1 - prior)
        return float(np.sum(betaln(for_it + failed, against + tested - failed) - betaln(for_it, against)))

    strength = max(STRENGTHS, key=log_likelihood)
    rates = (failed + strength * prior) / (tested + strength)
    return np.where((sizes <= 1) & (others_tested < PULL_TO_OVERALL), np.nan, rates)
