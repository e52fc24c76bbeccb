"""The numbers that a function holds."""

from __future__ import annotations

import numpy as np

from kinsift.features.functions.outline import Found, Outline
from kinsift.features.hashing import combine


def number_runs(outline: Outline) -> Found:
    """Each three neighbours among a function's sorted numbers, which no reordering of its code changes."""
    numbers, functions = outline.number_sets
    firsts = np.flatnonzero(functions[:-2] == functions[2:])
    return combine(numbers[firsts], numbers[firsts + 1], numbers[firsts + 2]), functions[firsts]
