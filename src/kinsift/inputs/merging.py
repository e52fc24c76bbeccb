"""Joining the samples of several files into one batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from kinsift.samples import Batch, Kind, is_frame


def layout_of(batch: Batch, *, any_image_size: bool = False) -> Hashable:
    """Equal for batches that can be merged."""
    samples = batch.samples
    if isinstance(samples, list) or (any_image_size and batch.kind == "image"):
        return batch.kind
    if is_frame(samples):
        return frozenset(name.casefold() for name in samples.columns)
    return batch.kind, isinstance(samples, np.ndarray), samples.shape[1:]


def join_batches(batches: Sequence[Batch], kind: Kind = "program") -> Batch:
    """One batch from several of one layout. `kind` serves where there are only failures."""
    failures = [failure for batch in batches for failure in batch.failures]
    filled = [batch for batch in batches if batch.origins]
    if not filled:
        return Batch(kind, [], [], failures)
    origins = [origin for batch in filled for origin in batch.origins]
    return Batch(filled[0].kind, origins, stack_samples([batch.samples for batch in filled]), failures)


def stack_samples(parts: list[Any]) -> Any:
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, list):
        return list(chain.from_iterable(parts))
    if isinstance(first, np.ndarray):
        return np.concatenate(parts) if len({part.shape[1:] for part in parts}) == 1 else _stack_images(parts)
    if is_frame(first):
        import pandas as pd

        spelling = {name.casefold(): name for name in first.columns}
        return pd.concat(
            [part.rename(columns=lambda name: spelling[name.casefold()]) for part in parts], ignore_index=True
        )
    from scipy import sparse

    return sparse.vstack(parts, format="csr")


def _stack_images(parts: list[np.ndarray]) -> np.ndarray:
    from kinsift.inputs.formats.images import fit_image

    counts: Counter[tuple[int, ...]] = Counter()
    for part in parts:
        counts[part.shape[1:]] += len(part)
    shape = max(counts, key=lambda shape: (counts[shape], shape))
    return np.stack([fit_image(image, shape) for part in parts for image in part])
