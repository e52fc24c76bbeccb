"""The address that a memory dump was taken from, as the pointers in it show."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, spread

_PAGE = 4096
_LARGEST = 64 << 20  # bytes that are searched
_CALL, _PUSH, _FIRST_MOVE, _STORE = 0xE8, 0x68, 0xB8, 0xC7
_FEWEST_FUNCTIONS = 4  # that are called twice
_FEWEST_VOTES = 8
_MARGIN = 3  # times the votes of the runner-up
_MOST_PAIRS = 4_000_000
_SHORTEST_TEXT = 5


def infer_base_address(data: bytes) -> int | None:
    """For x86 code without a header: the one base at which many stored addresses lead to functions and strings."""
    memory = np.frombuffer(data, np.uint8)[:_LARGEST]
    functions = _called_twice(memory) if len(memory) >= _PAGE else ()
    if len(functions) < _FEWEST_FUNCTIONS:
        return None
    return _elect(_stored_addresses(memory), distinct(np.asarray(functions), _text_starts(memory)))


def _words_at(memory: NDArray[np.uint8], places: NDArray, kind: str) -> NDArray[np.int64]:
    words = np.ndarray(len(memory) - int(kind[-1]) + 1, kind, memory.data, strides=1)
    return words[places[places < len(words)]].astype(np.int64)


def _called_twice(memory: NDArray[np.uint8]) -> NDArray[np.int64]:
    sites = np.flatnonzero(memory[:-4] == _CALL)
    targets = sites + 5 + _words_at(memory, sites + 1, "<i4")
    targets, calls = np.unique(targets[(targets >= 0) & (targets < len(memory))], return_counts=True)
    return targets[calls >= 2]


def _text_starts(memory: NDArray[np.uint8]) -> NDArray[np.int64]:
    is_letter = memory - np.uint8(0x20) < 0x5F
    starts = np.flatnonzero((memory[: -_SHORTEST_TEXT - 1] == 0) & is_letter[1:-_SHORTEST_TEXT]) + 1
    return starts[is_letter[starts[:, None] + np.arange(_SHORTEST_TEXT)].all(axis=1)]


def _stored_addresses(memory: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Aligned words of either width, and the immediates of push and mov."""
    immediates = np.flatnonzero((memory == _PUSH) | (memory & 0xF8 == _FIRST_MOVE)) + 1
    stores = np.flatnonzero(memory == _STORE)
    narrow = np.frombuffer(memory.data, "<u4", len(memory) // 4)
    wide = np.frombuffer(memory.data, "<i8", len(memory) // 8)
    is_wide_address = (wide >= 2**32) & (wide < 2**47)
    narrow = narrow[~np.r_[np.repeat(is_wide_address, 2), False][: len(narrow)]]  # a half is no address
    in_code = _words_at(memory, np.r_[immediates, stores + 3, stores + 4], "<u4")
    return distinct(narrow.astype(np.int64), wide[is_wide_address], in_code)


def _elect(addresses: NDArray[np.int64], offsets: NDArray[np.int64]) -> int | None:
    """A base is a multiple of the page size, so an address votes with each offset that has its place in a page."""
    offsets = offsets[:: len(addresses) * len(offsets) // (_PAGE * _MOST_PAIRS) + 1]
    offsets = offsets[np.argsort(offsets % _PAGE, kind="stable")]
    edges = (offsets % _PAGE).searchsorted(np.arange(_PAGE + 1))
    first = edges[addresses % _PAGE]
    counts = np.minimum(edges[addresses % _PAGE + 1] - first, 4 * _MOST_PAIRS // max(len(addresses), 1) + 1)
    bases = np.repeat(addresses, counts) - offsets[spread(first, counts)]
    bases, votes = np.unique(bases[bases >= 16 * _PAGE], return_counts=True)
    runner_up, most = np.sort(np.r_[0, 0, votes])[-2:]
    return int(bases[votes.argmax()]) if most >= max(_FEWEST_VOTES, _MARGIN * runner_up) else None
