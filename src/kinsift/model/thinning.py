"""Which samples to keep of more than a method can use. The choice goes by content, never by the input's order."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from kinsift.kinds import kind_named
from kinsift.openset.thinning import first_of_each_class
from kinsift.samples import Batch


def rows_to_keep(batch: Batch, labels: np.ndarray, parts: Iterable[Any], most: int | None) -> np.ndarray | None:
    """Ascending rows, or None for all. The largest families are cut first.

    The batch's samples come as `parts`, of which one at a time is in memory.
    """
    if most is None or len(labels) <= most:
        return None
    digests = kind_named(batch.kind).digests(batch.origins, parts)
    y = np.unique(labels, return_inverse=True)[1]
    order = np.lexsort((y, digests))
    # Copies go last, or a few samples that were collected many times would fill their family's share.
    is_copy = np.append(False, (np.diff(digests[order]) == 0) & (np.diff(y[order]) == 0))
    kept = first_of_each_class(order[np.argsort(is_copy, kind="stable")], y, most, most)
    return np.sort(kept) if len(kept) < len(labels) else None
