"""Telling a library that nobody has seen from kinship.

Two programs on one unknown runtime share most of their functions. But a runtime does not call its users, so the shared
functions call only one another. Between two versions of one program the changes are scattered, and unchanged functions
call changed ones. So where the shared functions are closed under calls, only the rest of the two programs is compared.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinsift.kinship.token_sets import (
    CHANNEL_SHIFT,
    FUNCTION_CHANNEL,
    TokenSet,
    callee_digests_of,
    functions_of,
    locate,
    steps_of,
)


@dataclass(frozen=True)
class SharedLayer:
    fewest_shared: int = 40  # functions that call others; fewer cannot show that they are closed
    fewest_apart: int = 4  # functions that only one side holds, on each side
    calls_out: int = 2  # as of `main` and a constructor
    calls_out_per_unit_apart: float = 0.05

    def above(self, first: TokenSet, second: TokenSet) -> tuple[np.ndarray, np.ndarray] | None:
        """If what they share is a closed layer, a mask of each one's tokens that stand in its other functions."""
        step = max(int(steps_of(each.values[:1]).max(initial=1)) for each in (first, second))
        kept_by_both = (1 << CHANNEL_SHIFT) // step
        end_of_functions = (FUNCTION_CHANNEL << CHANNEL_SHIFT) + kept_by_both
        counts = [int(each.tokens.searchsorted(end_of_functions)) for each in (first, second)]
        in_first, in_second = locate(first.tokens[: counts[0]], second.tokens[: counts[1]])
        ours, theirs = callee_digests_of(first.values[in_first]), callee_digests_of(second.values[in_second])
        calling = (ours > 0) & (theirs > 0)
        apart = min(counts) - len(in_first)
        allowed = self.calls_out + self.calls_out_per_unit_apart * apart
        if calling.sum() < self.fewest_shared or apart < self.fewest_apart or (ours != theirs)[calling].sum() > allowed:
            return None
        return _in_other_functions(first, counts[0], in_first), _in_other_functions(second, counts[1], in_second)


def _in_other_functions(token_set: TokenSet, function_count: int, shared: np.ndarray) -> np.ndarray:
    functions = functions_of(token_set.values)
    return np.isin(functions, np.delete(functions[:function_count], shared))
