"""The other tables of a mapped PE file, found by their content. Each finder gives an address and a size, or zeros."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import find
from kinsift.filetypes.pe import PAGE, SECTOR
from kinsift.programs.dumps.landmarks import Places
from kinsift.programs.pe_tables import DEBUG_BYTES, EXPORT_BYTES, LONGEST_NOTE, relocation_blocks

Words = NDArray[np.uint32]

_NOWHERE = (0, 0)
_FEWEST_FUNCTIONS = 4
_MOST_TRIES = 64
_DEBUG_TYPES = (2, 12, 13, 14, 16, 19, 20)
_VERSION = re.compile("VS_VERSION_INFO".encode("utf-16le"))
_MANIFEST = re.compile(rb"(?s)(?:<\?xml[^<]{0,100})?<assembly [^\0]{0,8192}</assembly>")
_FIRST_FRAME = re.compile(rb"(?s)\x01z[PLR]{1,3}\0(?:\x01\x7c\x08|\x01\x78[\x10\x20])")


def _fields(words: Words, count: int) -> list[Words]:
    """For a record at each word, its fields."""
    return [words[field : max(len(words) - count + 1, 0) + field] for field in range(count)]


def _longest_row(is_entry: NDArray[np.bool_], stride: int) -> tuple[int, int]:
    """The first word and the number of entries."""
    best = _NOWHERE
    for phase in range(stride):
        edges = np.flatnonzero(np.diff(is_entry[phase::stride], prepend=False, append=False))
        if len(lengths := edges[1::2] - edges[::2]) and lengths.max() > best[1]:
            best = int(edges[::2][lengths.argmax()]) * stride + phase, int(lengths.max())
    return best


def unwind_table(words: Words, code: range) -> tuple[int, int]:
    """Of x86-64: the start and the end of each function in order, and the address of its unwind information."""
    begin, end, unwind, next_begin = _fields(words, 4)
    is_entry = (begin >= code.start // 2) & (begin < end) & (end < unwind) & (unwind >= code.stop - PAGE)
    is_entry &= unwind < 4 * len(words)
    first, count = _longest_row(is_entry & (end <= next_begin) & (next_begin < unwind), 3)
    return (4 * first, 12 * (count + 1)) if count >= _FEWEST_FUNCTIONS else _NOWHERE


def relocations(memory: bytes, words: Words, word: int) -> tuple[int, int]:
    page, length, entries = _fields(words, 3)
    is_block = (page % PAGE == 0) & (page > 0) & (page < len(memory)) & (length > 8) & (length <= 2 * PAGE + 8)
    is_block &= entries >> 12 & 0xF == (10 if word == 8 else 3)
    starts = 4 * np.flatnonzero(is_block)
    starts = starts[starts % SECTOR == 0][:_MOST_TRIES]  # they have a section of their own
    sizes = [2 * sum(length for _, length in relocation_blocks(memoryview(memory)[start:])) for start in starts]
    return (int(starts[np.argmax(sizes)]), max(sizes)) if sizes else _NOWHERE


def exports(words: Words) -> tuple[int, int]:
    """Linkers put the addresses or the program's name right after the directory, and the names after the addresses."""
    reserved, _, _, name, _, count, name_count, functions, names = _fields(words, 9)
    places = np.flatnonzero((reserved == 0) & (count > 0) & (count >= name_count) & (name > 0) & (functions > 0))
    places = places[(functions[places] - 4 * places == EXPORT_BYTES) | (name[places] - 4 * places == EXPORT_BYTES)]
    places = places[(names[places] == functions[places] + 4 * count[places]) | (name_count[places] == 0)]
    return (4 * int(places[0]), LONGEST_NOTE) if len(places) else _NOWHERE


def delay_imports(words: Words, library_names: Places) -> tuple[int, int]:
    is_relative, name, handle, slots, lookups = _fields(words, 5)
    places = np.flatnonzero((is_relative == 1) & (handle > 0) & (slots > 0) & (lookups > 0))
    places = places[find(library_names, name[places].astype(np.int64)) >= 0]
    return (4 * int(places[0]), 0) if len(places) else _NOWHERE


def debug_entries(words: Words) -> tuple[int, int]:
    reserved, _, _, kind, size, address, offset = _fields(words, 7)
    is_entry = (reserved == 0) & (size > 0) & (size <= LONGEST_NOTE) & (offset >= SECTOR) & (address >= offset)
    is_entry &= ((address - offset) % SECTOR == 0) & (address < 4 * len(words)) & np.isin(kind, _DEBUG_TYPES)
    first, count = _longest_row(is_entry, DEBUG_BYTES // 4)
    return 4 * first, DEBUG_BYTES * count


def naming_resources(memory: bytes) -> list[tuple[int, int]]:
    """The start and the end of each version resource and manifest."""
    starts = [match.start() - 6 for match in _VERSION.finditer(memory)][:_MOST_TRIES]
    spans = [(start, start + int.from_bytes(memory[start : start + 2], "little")) for start in starts if start % 4 == 0]
    return spans + [match.span() for match in _MANIFEST.finditer(memory)][:_MOST_TRIES]


def frames(memory: bytes) -> list[tuple[int, int]]:
    """MinGW's .eh_frame, which has a section of its own."""
    starts = (match.start() - 8 for match in _FIRST_FRAME.finditer(memory))
    return [(start, len(memory)) for start in starts if start % SECTOR == 0][:1]
