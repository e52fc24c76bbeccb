"""The names of a graph's nodes, such as the APIs of a call graph, as tokens."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from kinsift._util.spelling import spelling_key
from kinsift.features.hashing import combine, hash_texts
from kinsift.features.token_columns import Bag, TokenColumns

# Numbers, addresses and what tools make of them, such as sub_401000 and node7. They differ from build to build.
NUMBERED = (
    r"((j_|null)?sub|fun|func|function|fcn|loc|unk|unknown_libname|node|vertex|[fnv])?[\s_.-]?(0x)?(?=.*\d)[0-9a-f.]+"
)


def name_bag(edges: sparse.csr_array, names: Sequence[str], numbered: str) -> Bag:
    """A token for each name that is more than a number, and for each edge between two of them."""
    if not names:
        return Bag.of(np.zeros(0, np.uint64))
    is_named, hashes = are_named(names, numbered), hash_texts(name_keys(names))
    sources, targets = edges.nonzero()
    between = is_named[sources] & is_named[targets]
    return Bag.of(np.concatenate([hashes[is_named], combine(hashes[sources[between]], hashes[targets[between]])]))


def are_named(names: Sequence[str], numbered: str) -> np.ndarray:
    pattern = re.compile(numbered)
    return np.array([bool(key) and not pattern.fullmatch(key) for key in name_keys(names)], bool)


def name_keys(names: Sequence[str]) -> list[str]:
    return list(map(spelling_key, names))


def name_columns(bags: Sequence[Bag], most: int, spare: int) -> tuple[TokenColumns, float]:
    """Columns for the tokens that recur, and the share of all tokens that do.

    That share is Good and Turing's chance that a token has been seen before. Where it is small, each graph has names
    of its own, as obfuscated programs do, so a new name says little and weighs little.
    """
    holders = np.unique(np.concatenate([bag.tokens for bag in bags]), return_counts=True)[1]
    recurring = holders[holders > 1]
    share = float((recurring.sum() + 1) / (holders.sum() + 1))
    columns = TokenColumns.of(bags, min(most, len(recurring)), spare)
    columns.weights[len(columns.tokens) :] *= share
    return columns, share
