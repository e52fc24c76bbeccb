"""Stable 64-bit hashes, computed for whole arrays at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import xxhash


def mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser: every input bit affects every output bit."""
    mixed = values.astype(np.uint64)
    mixed ^= mixed >> np.uint64(30)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def combine(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Hash the tuples that equally long arrays form. Order matters."""
    folded = first.astype(np.uint64)
    for other in others:
        folded *= np.uint64(0x9E3779B97F4A7C15)
        folded += other.astype(np.uint64)
    return mix(folded)


def hash_text(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))


def hash_texts(texts: Sequence[str]) -> np.ndarray:
    try:
        return np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, texts)), np.uint64, len(texts))
    except UnicodeEncodeError:  # a lone surrogate; the quick way has no Python call for each text
        return np.fromiter(map(hash_text, texts), np.uint64, len(texts))
