"""Which of a program's strings are kept, whatever its format."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct_pairs

SHORTEST = 4
LONGEST = 512


def keep_strings(found: Iterable[str], own_names: Collection[str], exports: Collection[str] = ()) -> tuple[str, ...]:
    """Distinct, in order, and without the names that whoever builds a program can choose at will."""
    files = {re.split(r"[\\/]", name)[-1].lower() for name in own_names}
    banned = files | {name.split(".")[0] for name in files}
    kept = [text for text in dict.fromkeys(found) if len(text) >= SHORTEST and text not in exports]
    kept = [text for text in kept if text.lower() not in banned]
    for name in files:
        if "." in name.strip(".") and len(name) > SHORTEST:
            kept = [text for text in kept if name not in text.lower()]
    return tuple(dict.fromkeys(text[:LONGEST] for text in kept))


def places_among(found: Sequence[str], kept: Sequence[str]) -> NDArray[np.int32]:
    """For each text that was found, its index among those that were kept, or -1."""
    indices = {text: index for index, text in enumerate(kept)}
    return np.array([indices.get(text[:LONGEST], -1) for text in found], np.int32)


def string_uses(functions: NDArray, places: NDArray, found: Sequence[str], kept: Sequence[str]) -> NDArray[np.int32]:
    """Distinct (function, index into `kept`) rows, where `functions[i]` uses `found[places[i]]`."""
    used = places_among(found, kept)[places]
    return distinct_pairs(functions[used >= 0], used[used >= 0]).astype(np.int32)
