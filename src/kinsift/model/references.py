"""The labelled samples that a model keeps, so that it can explain and enrol without the original files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from kinsift._util.fields import READ_IN_PART
from kinsift._util.large_arrays import stacked_rows
from kinsift._util.layered_rows import LayeredRows, layers_of, with_rows
from kinsift.errors import InputError
from kinsift.openset.numerics.digests import row_digests
from kinsift.openset.recognizer import Vectors
from kinsift.samples import Origin


@dataclass(frozen=True)
class References:
    """One entry per sample. Missing text is empty."""

    x: Vectors
    labels: np.ndarray
    digests: np.ndarray  # of the vectors: equal for duplicates
    ids: list[str]
    sha256: list[str]
    marks: list[str]  # the user's own duplicate groups
    dates: np.ndarray  # in days since 1970, and NaN where missing
    weights: np.ndarray  # how many samples it stands for: more than 1 where others were left out
    landmarks: sparse.csr_array | None = field(default=None, metadata=READ_IN_PART)

    @classmethod
    def of(
        cls, x: Vectors, labels: np.ndarray, origins: Sequence[Origin] | None, landmarks: sparse.csr_array | None = None
    ) -> References:
        if len(labels) != x.shape[0]:
            raise InputError(f"there are {x.shape[0]} samples but {len(labels)} labels")
        origins = origins or [Origin(str(row)) for row in range(len(labels))]
        return cls(
            x,
            labels,
            row_digests(x),
            [origin.id for origin in origins],
            [origin.sha256 or "" for origin in origins],
            [origin.group or "" for origin in origins],
            _days([origin.date for origin in origins]),
            np.ones(len(labels)),
            landmarks,
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> References:
        if np.array_equal(rows, np.arange(len(self))):
            return self
        places = np.asarray(rows).tolist()
        ids, sha256, marks = ([column[row] for row in places] for column in (self.ids, self.sha256, self.marks))
        x = self.x[rows] if isinstance(self.x, np.ndarray) else with_rows(self.x, rows)
        landmarks = None if self.landmarks is None else with_rows(self.landmarks, rows)
        dates, weights = self.dates[rows], self.weights[rows]
        return References(x, self.labels[rows], self.digests[rows], ids, sha256, marks, dates, weights, landmarks)

    def __add__(self, other: References) -> References:
        return References(
            stack_rows([self.x, other.x]),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.digests, other.digests]),
            self.ids + other.ids,
            self.sha256 + other.sha256,
            self.marks + other.marks,
            np.concatenate([self.dates, other.dates]),
            np.concatenate([self.weights, other.weights]),
            None if self.landmarks is None else stack_rows([self.landmarks, other.landmarks]),
        )

    @cached_property
    def families(self) -> np.ndarray:
        return np.array(sorted(set(self._label_list)), self.labels.dtype)

    @cached_property
    def classes(self) -> np.ndarray:
        """Each sample's place in `families`. Sorting many texts, as `np.unique` would, is several times slower."""
        places = {family: place for place, family in enumerate(self.families.tolist())}
        return np.fromiter(map(places.__getitem__, self._label_list), np.intp, len(self))

    @cached_property
    def _label_list(self) -> list[Any]:
        return self.labels.tolist()

    @cached_property
    def identity_list(self) -> list[str]:
        """A file is known by its hash, and anything else by its vector."""
        return [sha or str(digest) for sha, digest in zip(self.sha256, self.digests.tolist(), strict=True)]

    def identities(self) -> np.ndarray:
        return np.array(self.identity_list, str)

    def labelled_identities(self) -> list[tuple[str, Any]]:
        return list(zip(self.identity_list, self._label_list, strict=True))

    def ordered(self) -> References:
        """Sorted by content, so that a model never depends on the order in which its samples came."""
        order = np.argsort(self.digests, kind="stable")
        is_repeat = np.flatnonzero(np.diff(self.digests[order]) == 0)
        places = np.union1d(is_repeat, is_repeat + 1)
        tied = order[places]
        hashes = np.array([self.sha256[row] for row in tied.tolist()], "S")
        order[places] = tied[np.lexsort((self.dates[tied], hashes, self.labels[tied], self.digests[tied]))]
        return self[order]

    def duplicate_groups(self) -> np.ndarray:
        """Number the samples so that equal vectors, and samples that the user marked alike, share a number."""
        groups = np.unique(self.digests, return_inverse=True)[1]
        marked = np.flatnonzero([bool(mark) for mark in self.marks])
        if not len(marked):
            return groups
        from scipy.sparse.csgraph import connected_components

        marks = len(self) + np.unique([self.marks[row] for row in marked], return_inverse=True)[1]
        links = sparse.csr_array((np.ones(len(marked)), (groups[marked], marks)), shape=(2 * len(self),) * 2)
        return np.unique(connected_components(links, directed=False)[1][groups], return_inverse=True)[1]


def _days(dates: list[str | None]) -> np.ndarray:
    days = np.array([date[:10] if date else "NaT" for date in dates], "datetime64[D]")
    return np.where(np.isnat(days), np.nan, days.astype(float))


def stack_rows(parts: Sequence[Vectors]) -> Vectors:
    if (layers := layers_of(parts[0])) and len(parts) > 1:
        return LayeredRows.of(layers.followed_by(sparse.csr_array(stack_rows(parts[1:]))))
    if any(sparse.issparse(part) for part in parts):
        return stacked_rows([sparse.csr_array(part) for part in parts])
    return np.concatenate(parts)
