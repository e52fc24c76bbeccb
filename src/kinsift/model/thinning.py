"""Thins a collection that is too large to keep, or even to hold in memory, before a model is trained on it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from kinsift.errors import InputError, UnfitSamplesError
from kinsift.features.featurizer import Featurizer
from kinsift.kinds import kind_named
from kinsift.openset.numerics.sketch import WIDTH, sketched
from kinsift.openset.thinning import Kept, by_coverage, first_of_each_class
from kinsift.samples import Batch, count_samples, take_rows

# Gives the samples at some ascending rows of a batch, a part at a time.
Fetch: TypeAlias = Callable[[np.ndarray], Iterator[Any]]

_FEATURE_SAMPLES = 5000  # to which the features are fitted that sketch them all
_PART_ROWS = 4096


def rows_to_keep(
    batch: Batch, labels: np.ndarray, featurizer: Featurizer, most: int | None, fetch: Fetch | None = None
) -> Kept | None:
    """Ascending rows, or None for all. Without `fetch`, the samples are the batch's own."""
    if most is None or len(labels) <= most:
        return None
    fetch = fetch or _in_parts(batch.samples)
    digests = kind_named(batch.kind).digests(batch.origins, fetch(np.arange(len(labels))))
    y = np.unique(labels, return_inverse=True)[1]

    sample = first_of_each_class(np.argsort(digests, kind="stable"), y, min(most, _FEATURE_SAMPLES), most)
    featurizer = copy.deepcopy(featurizer).fit(_usable(batch, sample, fetch))
    points, start = np.zeros((len(labels), WIDTH), np.float32), 0
    for part in fetch(np.arange(len(labels))):
        end = start + count_samples(part)
        _sketch_into(points[start:end], featurizer, part)
        start = end

    kept = by_coverage(points, y, digests, most, most)
    ascending = np.argsort(kept.rows)
    return Kept(kept.rows[ascending], kept.weights[ascending]) if len(kept.rows) < len(labels) else None


def _in_parts(samples: Any) -> Fetch:
    return lambda rows: (take_rows(samples, part) for part in np.array_split(rows, 1 + len(rows) // _PART_ROWS))


def _usable(batch: Batch, rows: np.ndarray, fetch: Fetch) -> Any:
    """These samples, in this order, but for table rows that training would refuse."""
    from kinsift.inputs.merging import stack_samples
    from kinsift.inputs.training import without_strays

    ascending = np.sort(rows)
    samples = take_rows(stack_samples(list(fetch(ascending))), np.searchsorted(ascending, rows))
    return without_strays(Batch(batch.kind, [batch.origins[row] for row in rows], samples))[0].samples


def _sketch_into(points: np.ndarray, featurizer: Featurizer, samples: Any) -> None:
    """A sample that the features refuse keeps its zeros. If it is kept, training says what is wrong with it."""
    rows = np.arange(len(points))
    with suppress(InputError):
        while len(rows):
            try:
                sketch = sketched(featurizer.transform(take_rows(samples, rows)))
            except UnfitSamplesError as error:
                rows = np.delete(rows, list(error.reasons))
            else:
                points[rows, : sketch.shape[1]] = sketch
                return
