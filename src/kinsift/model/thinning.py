"""Which samples to keep of more than a method can use. The choice goes by content, never by the input's order."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from kinsift.features.hashing import hash_texts
from kinsift.openset.numerics.digests import row_digests
from kinsift.openset.thinning import first_of_each_class
from kinsift.samples import Batch


def fair_sample(order: np.ndarray, digests: np.ndarray, labels: np.ndarray, most: int) -> np.ndarray:
    """Each family's first rows in `order`, which sorts by digest and then label. The largest families are cut first."""
    y = np.unique(labels, return_inverse=True)[1]
    # Copies go last, or a few samples that were collected many times would fill their family's share.
    is_copy = np.append(False, (np.diff(digests[order]) == 0) & (np.diff(y[order]) == 0))
    return order[np.isin(order, first_of_each_class(order[np.argsort(is_copy, kind="stable")], y, most, most))]


def rows_to_keep(batch: Batch, parts: Iterable[Any], most: int) -> np.ndarray:
    """The batch's samples come as `parts`, of which one at a time is in memory."""
    if batch.kind == "program":
        digests = hash_texts([origin.sha256 or "" for origin in batch.origins])
    else:
        digests = np.concatenate(list(map(_digests, parts)))
    labels = np.array([origin.family for origin in batch.origins])
    return np.sort(fair_sample(np.lexsort((labels, digests)), digests, labels, most))


def _digests(samples: Any) -> np.ndarray:
    if isinstance(samples, list):
        return hash_texts([_text_of(sample) for sample in samples])
    if not hasattr(samples, "columns"):
        return row_digests(samples)
    from pandas.util import hash_pandas_object

    # A gap elsewhere in a block turns whole numbers into floats.
    numbers = {name: float for name, dtype in samples.dtypes.items() if dtype.kind in "biu"}
    frame = samples.astype(numbers)[sorted(samples.columns, key=str.casefold)]
    return hash_pandas_object(frame, index=False).to_numpy()


def _text_of(sample: Any) -> str:
    """Of a graph or a trace."""
    return (sample.indptr.tobytes() + sample.indices.tobytes()).hex() if sparse.issparse(sample) else "\0".join(sample)
