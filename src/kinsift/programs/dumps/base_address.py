"""The address that a memory dump was taken from, as the pointers in it show."""

from __future__ import annotations

from kinsift._util.arrays import distinct
from kinsift.filetypes.pe import PAGE
from kinsift.programs.dumps import landmarks

LOWEST_BASE = 16 * PAGE
_FEWEST_FUNCTIONS = 4  # that are called twice
_FEWEST_VOTES = 8
_MARGIN = 3  # times the votes of the runner-up


def infer_base_address(data: bytes) -> int | None:
    """For x86 code without a header: the one base at which many stored addresses lead to functions and strings."""
    memory = landmarks.memory_of(data)
    functions = distinct(landmarks.calls(memory, fewest_callers=2)[1])
    if len(memory) < PAGE or len(functions) < _FEWEST_FUNCTIONS:
        return None
    places = distinct(functions, landmarks.text_starts(memory))
    bases, votes = landmarks.differences(landmarks.stored_addresses(memory), places, PAGE)
    is_possible = bases >= LOWEST_BASE
    return landmarks.clear_winner(bases[is_possible], votes[is_possible], _FEWEST_VOTES, _MARGIN)
