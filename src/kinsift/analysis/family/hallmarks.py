"""The functions and strings that all of a family's samples hold, and no other family's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from kinsift.kinship.channels.text import STRINGS
from kinsift.kinship.holdings import Holdings
from kinsift.kinship.matching.pairing import counterparts
from kinsift.kinship.token_sets import CHANNEL_SHIFT, FUNCTION_CHANNEL, TokenSet, as_rows, functions_of

OtherHolders: TypeAlias = Callable[[np.ndarray], np.ndarray]  # for each token, how many other families hold it


@dataclass(frozen=True)
class Function:
    address: int  # in the family's representative; for a script, a line
    identical_in: int  # samples; the others hold a similar one
    name: str | None = None
    instructions: int | None = None


def unique_strings(holdings: Holdings, other_holders: OtherHolders) -> np.ndarray:
    """As tokens."""
    tokens = holdings.tokens[holdings.counts == holdings.x.shape[0]]
    tokens = tokens[tokens >> CHANNEL_SHIFT == STRINGS.number]
    return tokens[other_holders(tokens) == 0]


def unique_functions(x: sparse.csr_array, landmarks: TokenSet, other_holders: OtherHolders) -> list[Function]:
    """Those of one sample, whose `landmarks` these are, that have a counterpart in every row."""
    tokens, addresses = landmarks.tokens, landmarks.values
    is_foreign = other_holders(tokens) > 0
    distinct, functions = np.unique(addresses, return_inverse=True)
    is_borrowed = np.bincount(functions, is_foreign) >= np.bincount(functions) / 2
    is_borrowed[functions[is_foreign & (tokens >> CHANNEL_SHIFT == FUNCTION_CHANNEL)]] = True
    kept = ~is_foreign & ~is_borrowed[functions]
    tokens, functions = tokens[kept], functions[kept]

    identical: Counter[int] = Counter()
    for row in range(x.shape[0]):
        held = TokenSet.of(x, row)
        as_landmarks = as_rows([held.tokens], [functions_of(held.values)])
        paired = counterparts(tokens, functions, as_landmarks, np.ones_like)
        identical.update(function for function, counterpart in paired.items() if counterpart.is_identical)
        kept = np.isin(functions, list(paired))
        tokens, functions = tokens[kept], functions[kept]
    return [Function(int(distinct[function]), identical[function]) for function in np.unique(functions).tolist()]
