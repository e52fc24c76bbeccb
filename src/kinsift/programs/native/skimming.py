"""Leaves a library's functions undecoded, where the program itself says which they are.

Their references to data still count, since they cut Go's run of literals into strings. A search for a few byte patterns
finds those. Functions that the authors' code calls are decoded, because a caller is described by its callees too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import find, pairs, within
from kinsift.programs.native.arm64_addresses import ADD, ADRP, LOAD, adrp_pages
from kinsift.programs.native.forms import bits, signed
from kinsift.programs.native.image import Image, Region

_LONGEST_THUNK = 32  # bytes; such functions are decoded, to tell whether a call of one counts
_CALL, _JUMP, _LOAD, _LEA = 0xE8, 0xE9, 0x8B, 0x8D
_is_wanted = ContextVar("skimming", default=True)


class Skim(NamedTuple):
    extents: NDArray[np.int64]  # (start, end) of the functions that are not decoded, ascending
    taken: NDArray[np.int64]  # (place in one of them, address that it takes)
    read: NDArray[np.int64]  # (place in one of them, address that it reads from)


NOTHING_SKIMMED = Skim(pairs(), pairs(), pairs())


class _Found(NamedTuple):
    """(place, target) rows. Some are bytes that only look like such an instruction."""

    transfers: NDArray[np.int64]
    taken: NDArray[np.int64]
    read: NDArray[np.int64]


@contextmanager
def decoding_everything() -> Iterator[None]:
    """For learning what libraries look like."""
    token = _is_wanted.set(False)
    try:
        yield
    finally:
        _is_wanted.reset(token)


def may_skip_libraries() -> bool:
    return _is_wanted.get()


def skim(image: Image, extents: NDArray[np.int64], is_library: NDArray[np.bool_]) -> Skim:
    """Choose among these functions those that need no decoding, and keep the sweep away from them."""
    search = _SEARCHES.get(image.architecture)
    if search is None or not may_skip_libraries():
        return NOTHING_SKIMMED
    parts = [search(image, region) for region in image.regions if region.executable]
    found = _Found(*map(np.concatenate, zip(*parts, strict=True)))
    from_others = found.transfers[~within(extents[is_library], found.transfers[:, 0])]
    called = find(extents[:, 0], from_others[:, 1])
    is_skipped = is_library & (extents[:, 1] - extents[:, 0] > _LONGEST_THUNK)
    is_skipped[called[called >= 0]] = False
    skipped = extents[is_skipped]
    image.undecoded = skipped

    def in_skipped(references: NDArray[np.int64]) -> NDArray[np.int64]:
        places, targets = references.T
        return references[within(skipped, places) & (targets >= 0) & (targets < image.span)]

    return Skim(skipped, in_skipped(found.taken), in_skipped(found.read))


def _in_x86(image: Image, region: Region) -> _Found:
    memory = np.frombuffer(region.data, np.uint8)[:-6]

    def relative(opcodes: NDArray[np.int64], number_at: int) -> NDArray[np.int64]:
        places = region.start + opcodes
        return np.column_stack([places, places + number_at + 4 + image.gather(places + number_at, "i4")])

    def addressing(opcode: int) -> NDArray[np.int64]:
        """With no register in the address: it counts from the next instruction in 64-bit code, and else from 0."""
        opcodes = np.flatnonzero(memory[:-1] == opcode)
        opcodes = opcodes[memory[opcodes + 1] & 0xC7 == 5]
        if image.word == 8:
            return relative(opcodes, 2)
        places = region.start + opcodes
        return np.column_stack([places, image.offsets(image.gather(places + 2, "u4"))])

    transfers = np.flatnonzero((memory == _CALL) | (memory == _JUMP))
    return _Found(relative(transfers, 1), addressing(_LEA), addressing(_LOAD))


def _in_arm64(image: Image, region: Region) -> _Found:
    """An address is a page from `adrp`, to which the next instruction adds an offset."""
    words = np.frombuffer(region.data, "<u4", len(region.data) // 4)
    branches = np.flatnonzero(words & 0x7C000000 == 0x14000000)  # b and bl
    places = region.start + 4 * branches
    transfers = np.column_stack([places, places + 4 * signed(words[branches].astype(np.int64), 26)])

    firsts = np.flatnonzero(words[:-1] & ADRP[0] == ADRP[1])
    first, second = words[firsts].astype(np.int64), words[firsts + 1].astype(np.int64)
    places = region.start + 4 * firsts
    page = adrp_pages(image, places, first)
    offset, goes_on = bits(second, 10, 12), bits(second, 5, 5) == bits(first, 0, 5)
    adds, loads = (goes_on & (second & mask == pattern) for mask, pattern in (ADD, LOAD))
    taken, read = np.column_stack([places, page + offset]), np.column_stack([places, page + 8 * offset])
    return _Found(transfers, taken[adds], read[loads])


_SEARCHES: dict[str, Callable[[Image, Region], _Found]] = {"x86": _in_x86, "x86-64": _in_x86, "arm64": _in_arm64}
