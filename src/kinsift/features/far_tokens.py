"""Finds the traces and graphs that are mostly made of tokens which training never met."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from kinsift.features.far_rows import FarRows

LEAST_SHARE = 0.8  # of a row's squared length. New tokens weigh most, so a few of them already make up half
MARGIN = 0.25  # of the way from the known rows' largest shares to 1
RARE_HOLDERS = 3  # a token of so few rows would have been new, but for one sample and its near-duplicates
ALIKE = 0.5  # a cosine


class FarTokens(FarRows):
    """Rows have length 1, and the tokens without a column of their own fall into the columns that are `spare`."""

    def __init__(self, x: sparse.csr_array, digests: np.ndarray, spare: np.ndarray, false_unknown_rate: float) -> None:
        super().__init__(digests, false_unknown_rate)
        self.x, self.spare = x, spare

    def overshoot(self, x: sparse.csr_array) -> np.ndarray:
        shares = _shares(x, self.spare)
        if (shares <= LEAST_SHARE).all():
            return np.zeros(len(shares))
        limit, unusual = self._known
        overshoot = (shares - limit).clip(0)
        far = np.flatnonzero(overshoot)
        if len(far) and unusual.shape[0]:
            overshoot[far[(x[far] @ unusual.T).toarray().max(axis=1) >= ALIKE]] = 0
        return overshoot

    @cached_property
    def _known(self) -> tuple[float, sparse.csr_array]:
        """The share past which a row is far, and the known rows past it, such as those of an enrolled family."""
        x = self.x[self.distinct]
        is_rare = np.bincount(x.indices, minlength=x.shape[1]) <= RARE_HOLDERS
        shares = _shares(x, self.spare | is_rare)
        usual = self.seldom_passed(shares, 0)
        limit = max(usual + MARGIN * (1 - usual), LEAST_SHARE)
        return limit, x[np.flatnonzero(shares > limit)]


def _shares(x: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """Rounded, so that a row that lies wholly in these columns has exactly 1."""
    return (x.power(2) @ columns.astype(np.float64)).round(4)
