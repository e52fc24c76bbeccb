"""What x86 code and its data show of themselves before anything is decoded. Places are offsets in the bytes."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, spread

Memory = NDArray[np.uint8]
Places = NDArray[np.int64]

LARGEST = 64 << 20  # bytes that are searched
_CALL, _PUSH, _FIRST_MOVE, _STORE = 0xE8, 0x68, 0xB8, 0xC7
_LOAD, _LOAD_ADDRESS, _INDIRECT = 0x8B, 0x8D, 0xFF
_FILLERS = (0xC3, 0xCC, 0x90, 0x00)
# Register moves with a REX.W prefix fill 64-bit code, and are rare in 32-bit code, where they would follow dec eax.
_WIDE_MOVES = (b"\x48\x89", b"\x48\x8b", b"\x48\x8d", b"\x48\x83")
_SHORTEST_TEXT = 5
_MOST_PAIRS = 4_000_000
_WIDEST_GAP = 16 << 10  # between the calls in one stretch of code
_FEWEST_CALLS = 4
_LONGEST_TAIL = 256 << 10  # of code beyond its last known call
_PADDING = bytes(16)


def memory_of(data: bytes) -> Memory:
    return np.frombuffer(data, np.uint8)[:LARGEST]


def words_at(memory: Memory, places: NDArray, kind: str) -> Places:
    """0 for a place outside."""
    words = np.ndarray(max(len(memory) - int(kind[-1]) + 1, 0), kind, memory.data, strides=1)
    is_inside = (places >= 0) & (places < len(words))
    found = np.zeros(places.shape, np.int64)
    found[is_inside] = words[places[is_inside]]
    return found


def calls(memory: Memory, fewest_callers: int) -> tuple[Places, Places]:
    """The site and the target of each call of a place that is called so often."""
    sites = np.flatnonzero(memory[:-4] == _CALL)
    targets = sites + 5 + words_at(memory, sites + 1, "<i4")
    is_inside = (targets >= 0) & (targets < len(memory))
    sites, targets = sites[is_inside], targets[is_inside]
    _, callee, callers = np.unique(targets, return_inverse=True, return_counts=True)
    is_common = callers[callee] >= fewest_callers
    return sites[is_common], targets[is_common]


def looks_wide(code: bytes) -> bool:
    memory = memory_of(code)
    near_calls = ((memory[:-4] == _CALL) & (memory[4:] + np.uint8(1) <= 1)).sum()
    return bool(2 * sum(code.count(move) for move in _WIDE_MOVES) > max(near_calls, 1))


def global_operands(memory: Memory, *, is_taken: bool) -> Places:
    """The place of each displacement by which a global is loaded or called through, or else has its address taken."""
    opcodes = (_LOAD_ADDRESS,) if is_taken else (_LOAD, _INDIRECT)
    return np.flatnonzero(np.isin(memory[:-5], opcodes) & (memory[1:-4] & 0xC7 == 5)) + 2


def relative_targets(memory: Memory, displacements: Places) -> Places:
    return displacements + 4 + words_at(memory, displacements, "<i4")


def text_starts(memory: Memory) -> Places:
    is_letter = memory - np.uint8(0x20) < 0x5F
    starts = np.flatnonzero((memory[: -_SHORTEST_TEXT - 1] == 0) & is_letter[1:-_SHORTEST_TEXT]) + 1
    return starts[is_letter[starts[:, None] + np.arange(_SHORTEST_TEXT)].all(axis=1)]


def likely_functions(memory: Memory) -> Places:
    is_filler = np.isin(memory, _FILLERS)
    return np.flatnonzero(is_filler[:-1] & (memory[:-1] != 0) & ~is_filler[1:]) + 1


def stored_addresses(memory: Memory, alignment: int = 0) -> Places:
    """Aligned words of either width, and the immediates of push and mov. Words begin at `alignment`."""
    immediates = np.flatnonzero((memory == _PUSH) | (memory & 0xF8 == _FIRST_MOVE)) + 1
    stores = np.flatnonzero(memory == _STORE)
    aligned = memory[alignment:]
    narrow = np.frombuffer(aligned.data, "<u4", len(aligned) // 4)
    wide = np.frombuffer(aligned.data, "<i8", len(aligned) // 8)
    is_wide_address = (wide >= 2**32) & (wide < 2**47)
    narrow = narrow[~np.r_[np.repeat(is_wide_address, 2), False][: len(narrow)]]  # a half is no address
    in_code = words_at(memory, np.r_[immediates, stores + 3, stores + 4], "<u4")
    return distinct(narrow.astype(np.int64), wide[is_wide_address], in_code)


def differences(addresses: Places, places: Places, unit: int) -> tuple[Places, Places]:
    """Each multiple of `unit` by which some addresses exceed some places, and for how many pairs it holds."""
    places = places[:: len(addresses) * len(places) // (unit * _MOST_PAIRS) + 1]
    places = places[np.argsort(places % unit, kind="stable")]
    edges = (places % unit).searchsorted(np.arange(unit + 1))
    first = edges[addresses % unit]
    counts = np.minimum(edges[addresses % unit + 1] - first, 4 * _MOST_PAIRS // max(len(addresses), 1) + 1)
    return np.unique(np.repeat(addresses, counts) - places[spread(first, counts)], return_counts=True)


def clear_winner(candidates: Places, votes: Places, fewest_votes: int, margin: float) -> int | None:
    runner_up, most = np.sort(np.r_[0, 0, votes])[-2:]
    return int(candidates[votes.argmax()]) if most >= max(fewest_votes, margin * runner_up) else None


def code_extent(data: bytes, known: Places) -> range:
    """From padding to padding, around the crowded ones among the places that are known to be code."""
    known = distinct(known)
    stretch = np.cumsum(np.diff(known, prepend=known[:1]) > _WIDEST_GAP)
    crowded = known[np.bincount(stretch)[stretch] >= _FEWEST_CALLS] if len(known) else known
    if not len(crowded):
        return range(0)
    first, last = int(crowded[0]), int(crowded[-1])
    earliest, latest = max(first - _LONGEST_TAIL, 0), min(last + _LONGEST_TAIL, len(data))
    before, after = data.rfind(_PADDING, earliest, first), data.find(_PADDING, last, latest)
    # The last instruction may end in zeros.
    return range(earliest if before < 0 else before + len(_PADDING), latest if after < 0 else after + 3)
