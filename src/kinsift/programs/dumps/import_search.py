"""Import tables without a header that points to them. One tells where its program lies: it holds its own address."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import islice

import numpy as np

from kinsift._util.arrays import find, integers
from kinsift.programs.dumps.landmarks import LARGEST, Memory, Places, memory_of, words_at

DESCRIPTOR_BYTES = 20
_LIBRARY_SUFFIX = re.compile(rb"\.(?i:dll|sys|exe|drv|ocx|cpl|pyd)\0")
_NAME_BEFORE = re.compile(rb"[\w.+-]+\Z")
_SYMBOL = re.compile(rb"(?s)..[A-Za-z_?@][\w?@$]{2,}\0")
_END_OF_TABLE = re.compile(rb"\0" * DESCRIPTOR_BYTES + rb"\0*")
_NONE = (0, 0xFFFFFFFF)
_BY_ORDINAL = 0x80000000
_FARTHEST_NAME = 1 << 20  # from its descriptor
_MOST_UNSTORED = 16 << 20  # bytes of an image that a file of it lacks
_MOST_NAMES, _MOST_TRIES, _MOST_LIBRARIES, _MOST_SHIFTS = 2000, 4000, 256, 64
_WORDS_CHECKED = 8
_SELF_EVIDENT = 3  # descriptors in a row that lead to names of libraries


@dataclass(frozen=True)
class ImportTable:
    offset: int
    libraries: int
    shift: int  # an address there, less its offset
    is_narrow: bool  # for certain


def library_names(data: bytes) -> Places:
    suffixes = islice(_LIBRARY_SUFFIX.finditer(data, 0, LARGEST), _MOST_NAMES)
    names = (_NAME_BEFORE.search(data, max(suffix.start() - 64, 0), suffix.start()) for suffix in suffixes)
    return integers(name.start() for name in names if name)


def find_import_tables(data: bytes) -> list[ImportTable]:
    """In order. Each ends in an empty descriptor, so the search goes back from every run of zeros."""
    memory, names = memory_of(data), library_names(data)
    if not len(names):
        return []
    zeros = integers(run.start() for run in _END_OF_TABLE.finditer(data, 0, LARGEST))
    # The run may begin within the last descriptor's last address.
    lasts = (zeros[:, None] - DESCRIPTOR_BYTES + np.arange(3)).ravel()
    is_near = names.searchsorted(lasts + _FARTHEST_NAME) > names.searchsorted(lasts - _FARTHEST_NAME)
    lasts = lasts[is_near & _may_be_descriptor(memory, lasts)][:_MOST_TRIES]
    return [table for last in lasts.tolist() if (table := _table_ending_in(data, memory, last, names))]


def _may_be_descriptor(memory: Memory, places: Places) -> np.ndarray:
    lookups, forwarders, name, slots = (words_at(memory, places + field, "<u4") for field in (0, 8, 12, 16))
    most = len(memory) + _MOST_UNSTORED
    has_addresses = (np.minimum(name, slots) >= 0x100) & (np.maximum.reduce([lookups, name, slots]) < most)
    return has_addresses & np.isin(forwarders, _NONE) & (places >= 0) & ((lookups | slots) % 2 == 0)


def _lists_symbols(data: bytes, memory: Memory, tables: Places, shift: int) -> bool:
    """Whether one of the tables holds only ordinals and the addresses of names, and at least one of those."""
    for table in (tables[:_SELF_EVIDENT] - shift).tolist():
        words = words_at(memory, table + 4 * np.arange(_WORDS_CHECKED), "<u4")
        stride = 1 if words[1] not in (0, _BY_ORDINAL) else 2
        entries = words[::stride][np.logical_and.accumulate(words[::stride] > 0)]
        is_named = (entries < _BY_ORDINAL) & ((words[1::2][: len(entries)] == 0) if stride == 2 else True)
        places = (entries[is_named] - shift).tolist()
        if places and all(place > 0 and _SYMBOL.match(data, place) for place in places):
            return True
    return False


def _table_ending_in(data: bytes, memory: Memory, last: int, names: Places) -> ImportTable | None:
    places = last - DESCRIPTOR_BYTES * np.arange(_MOST_LIBRARIES)
    places = places[np.logical_and.accumulate(_may_be_descriptor(memory, places))]
    addresses = words_at(memory, places + 12, "<u4")
    shifts = addresses[0] - names[np.abs(names - last) < _FARTHEST_NAME]
    shifts = shifts[last + shifts > 0]
    is_named = find(names, (addresses - shifts[:, None]).ravel()).reshape(len(shifts), len(places)) >= 0
    counts = np.logical_and.accumulate(is_named, axis=1).sum(axis=1)
    best = counts.max(initial=0)
    lookups = words_at(memory, places[:best], "<u4")
    has_lookups = lookups > 0
    lookups = np.where(has_lookups, lookups, words_at(memory, places[:best] + 16, "<u4"))
    shifts = shifts[counts == best]
    symbols = words_at(memory, lookups - shifts[:, None], "<u4") - shifts[:, None]
    shifts = shifts[((symbols > 0) & (symbols < len(data))).any(axis=1) | (best >= _SELF_EVIDENT)]
    verified = (int(shift) for shift in shifts[:_MOST_SHIFTS] if _lists_symbols(data, memory, lookups, shift))
    shift = next(verified, int(shifts[0]) if best >= _SELF_EVIDENT and len(shifts) == 1 else None)
    if shift is None:
        return None
    second_words = words_at(memory, lookups[has_lookups] - shift + 4, "<u4")
    return ImportTable(int(places[best - 1]), int(best), shift, not np.isin(second_words, (0, _BY_ORDINAL)).all())
