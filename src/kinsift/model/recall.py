"""A model's memory of its own samples, by which it names them whatever its method has made of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kinsift._util.arrays import find
from kinsift.openset.numerics.digests import row_digests
from kinsift.openset.recognizer import Vectors


class Recalled(NamedTuple):
    rows: np.ndarray  # of the samples that were asked about, those that equal one of the model's
    family: np.ndarray  # under which the model holds it most often
    other_family: np.ndarray  # under which it holds it too, or -1
    share: np.ndarray  # of its copies that have the first


class Recall:
    def __init__(self, digests: np.ndarray, families: np.ndarray) -> None:
        """From the digest and the family's number of each of the model's samples."""
        self.digests, vector, copies = np.unique(digests, return_inverse=True, return_counts=True)
        n_families = int(families.max()) + 1
        pairs, counts = np.unique(vector * n_families + families, return_counts=True)
        commonest_first = np.lexsort((-counts, pairs // n_families))
        vector, family = np.divmod(pairs[commonest_first], n_families)
        first = np.searchsorted(vector, np.arange(len(self.digests)))
        has_other = np.bincount(vector) > 1
        self.family = family[first]
        self.other_family = np.where(has_other, np.append(family, -1)[first + 1], -1)
        self.share = counts[commonest_first][first] / copies

    def among(self, x: Vectors, eligible: np.ndarray) -> Recalled:
        places = find(self.digests, row_digests(x))
        rows = np.flatnonzero(eligible & (places >= 0))
        places = places[rows]
        return Recalled(rows, self.family[places], self.other_family[places], self.share[places])
