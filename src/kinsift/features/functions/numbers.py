"""The numbers that a function holds, and the text that it builds from them."""

from __future__ import annotations

import numpy as np

from kinsift.features.functions.outline import Found, Outline, windows
from kinsift.programs.description import Operation

_RUN = 3
_TEXT_WINDOW = 6  # characters
_WIDEST_GAP = 4  # instructions between two stores of one text


def number_runs(outline: Outline) -> Found:
    """Each three neighbours among a function's sorted numbers, which no reordering of code changes; and its text."""
    hashes, functions = zip(windows(*outline.number_sets, _RUN), stored_text(outline), strict=True)
    return np.concatenate(hashes), np.concatenate(functions)


def stored_text(outline: Outline) -> Found:
    """Each six characters of text that code stores piece by piece, whatever the width of the pieces."""
    operations = outline.description.operations[outline.constants.instructions]
    stores = outline.constants.where((operations == Operation.STORE) | (operations == Operation.STACK))
    characters = stores.values.astype("<i4").view(np.uint8).reshape(-1, 4)
    is_text = ((characters == 0) | (characters >= 0x20) & (characters < 0x7F)).all(axis=1)
    continues = (np.diff(stores.instructions, prepend=0) <= _WIDEST_GAP) & (np.diff(stores.functions, prepend=-1) == 0)
    texts = np.cumsum(~(continues & is_text))
    pieces, places = np.nonzero((characters != 0) & is_text[:, None])
    hashes, found = windows(characters[pieces, places], texts[pieces], _TEXT_WINDOW)
    return hashes, stores.functions[texts.searchsorted(found)]
