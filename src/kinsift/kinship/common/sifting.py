"""Common tokens in rows that were made before they were known. A row does not say what kind of program it was."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kinsift.kinship.common.knowledge import NOT_KNOWN, Knowledge, Part
from kinsift.kinship.token_sets import CHANNEL_SHIFT, FUNCTION_CHANNEL


def are_common(x: sparse.csr_array, knowledge: Knowledge, library_share: float) -> NDArray[np.bool_]:
    """A mask over the stored entries. A row whose functions are mostly one library's stands for it, and keeps it."""
    is_common = np.zeros(x.nnz, bool)
    for start, end in pairwise(x.indptr.tolist()):
        tokens = x.indices[start:end].astype(np.int64, copy=False)
        is_function = tokens >> CHANNEL_SHIFT == FUNCTION_CHANNEL
        part, components = _likeliest_part(tokens, knowledge)
        itself = _library_of_row(components[is_function], part, library_share)
        is_common[start:end] = (components != NOT_KNOWN) & (components != itself)
    return is_common


def _likeliest_part(tokens: np.ndarray, knowledge: Knowledge) -> tuple[Part, NDArray[np.uint16]]:
    """The part that knows most of the row, and what it says of each token."""
    answers = [(part, part.components_of(tokens)) for part in knowledge.parts.values()]
    return max(answers, key=lambda answer: np.count_nonzero(answer[1]))


def _library_of_row(function_components: NDArray[np.uint16], part: Part, share: float) -> int:
    counts = np.bincount(function_components, minlength=len(part.names))
    library = int(np.argmax(counts * part.is_library))
    is_most = counts[library] >= share * (counts[library] + counts[NOT_KNOWN])
    return library if is_most else NOT_KNOWN
