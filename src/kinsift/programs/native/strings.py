"""The text in a program's data, and on its stack."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import covered, distinct, find, integers, pairs, spread
from kinsift.programs.literals import SHORTEST
from kinsift.programs.native.code import Code, Flow, data_references
from kinsift.programs.native.functions import Functions
from kinsift.programs.native.image import Image
from kinsift.programs.native.skimming import Skim
from kinsift.programs.native.stack_strings import find_stack_strings

# Random bytes are often printable for a while, so shorter text must begin and end as a literal does.
_SELF_EVIDENT = 10
_MOST_POINTERS = 32  # of a table that an instruction refers to


class Strings(NamedTuple):
    texts: list[str]
    functions: NDArray[np.int64]  # function `functions[i]` refers to `texts[places[i]]`
    places: NDArray[np.int64]
    addresses: NDArray[np.int64]  # of the first texts; the others are built on the stack


def find_strings(image: Image, code: Code, functions: Functions, skim: Skim) -> Strings:
    memory, origins = _data(image, code)
    printable = (memory - np.uint8(0x20) < 0x5F) | (memory - np.uint8(9) < 2) | (memory == 13)
    referenced = distinct(code.targets(code.flow != Flow.ACCESS), image.pointers[:, 1], skim.taken[:, 1])
    region = np.searchsorted(origins[:, 0], referenced, "right") - 1
    inside = (region >= 0) & (referenced < origins[region, 1])
    marks = (referenced - origins[region, 0] + origins[region, 2])[inside]

    raw, narrow, wide = memory.tobytes(), _narrow(memory, printable, marks), _wide(memory, printable, marks)
    texts = [raw[start:end].decode("ascii") for start, end in narrow.tolist()]
    texts += [raw[start:end:2].decode("ascii") for start, end in wide.tolist()]
    # Pascal's short strings and Rust's format strings are referred to by a length byte before them.
    narrow[:, 0] -= memory[narrow[:, 0] - 1] == narrow[:, 1] - narrow[:, 0]
    wide[:, 0] -= _header_sizes(memory, wide, marks, image.word)
    spans = np.concatenate([narrow, wide])
    region = np.searchsorted(origins[:, 2], spans[:, 0], "right") - 1
    spans = spans + (origins[region, 0] - origins[region, 2])[:, None]
    users, places = _references(image, _data_uses(image, code, functions, skim), spans)
    built, builders = find_stack_strings(image, code)
    built_places = len(texts) + np.arange(len(built))
    return Strings(texts + built, np.r_[users, functions.owners(builders)], np.r_[places, built_places], spans[:, 0])


def _header_sizes(memory: NDArray, wide: NDArray, marks: NDArray, word: int) -> NDArray[np.int64]:
    """A string of .NET is referred to as an object: a pointer to its type, its length, and then the text."""
    starts, header = wide[:, 0], word + 4
    has_length = memory[starts - 4] == (wide[:, 1] - starts) // 2 % 256
    return header * (has_length & (find(marks, starts - header) >= 0) & (find(marks, starts) < 0))


class _DataUses(NamedTuple):
    functions: NDArray[np.int64]
    targets: NDArray[np.int64]
    is_read: NDArray[np.bool_]  # or else its address is taken


def _data_uses(image: Image, code: Code, functions: Functions, skim: Skim) -> _DataUses:
    rows, targets, is_read = data_references(image, code)
    places, skimmed_targets = np.concatenate([skim.taken, skim.read]).T
    return _DataUses(
        np.r_[functions.owners(rows), functions.addresses.searchsorted(places, "right") - 1],
        np.r_[targets, skimmed_targets],
        np.r_[is_read, np.arange(len(places)) >= len(skim.taken)],
    )


def _references(image: Image, uses: _DataUses, spans: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The functions that refer to a span of addresses, directly or through a table of pointers, and that span."""
    if not len(spans) or not len(uses.targets):
        return integers(), integers()
    ascending = np.argsort(uses.targets)  # so that the searches stay in the cache
    users, targets, is_read = uses.functions[ascending], uses.targets[ascending], uses.is_read[ascending]
    # A table reaches up to the next place that any instruction refers to, or to the end of its section.
    edges = distinct(targets, integers(region.end for region in image.regions), integers([image.span]))
    ends = edges[np.minimum(edges.searchsorted(targets) + 1, len(edges) - 1)]
    ends[is_read] = targets[is_read] + 1  # one variable
    first = image.pointers[:, 0].searchsorted(targets)
    counts = np.clip(image.pointers[:, 0].searchsorted(ends) - first, 0, _MOST_POINTERS)
    is_direct = np.arange(len(users) + counts.sum()) < len(users)
    users = np.concatenate([users, np.repeat(users, counts)])
    targets = np.concatenate([targets, image.pointers[spread(first, counts), 1]])
    order = np.argsort(spans[:, 0], kind="stable")
    before = spans[order, 0].searchsorted(targets, "right") - 1
    inside = (before >= 0) & (targets < spans[order[before], 1])
    # A pointer into the middle of a string is rather a page's address, as MIPS keeps them.
    inside &= is_direct | (targets == spans[order[before], 0])
    return users[inside], order[before[inside]]


def _data(image: Image, code: Code) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """All regions in a row with code and tables zeroed, and (start, end, position in the row) for each."""
    address, end = code.address, code.address + code.length
    distance = address[1:] - end[:-1]
    breaks = np.flatnonzero((distance >= SHORTEST) | (distance < 0))
    blanks = pairs(image.metadata)
    if len(code):
        blanks = np.concatenate([blanks, np.column_stack([address[np.r_[0, breaks + 1]], end[np.r_[breaks, -1]]])])
    blanks = np.concatenate([blanks, image.extents, image.undecoded, pairs() if image.stubs is None else image.stubs])
    if image.relocated:
        blanks = np.concatenate([blanks, image.pointers[:, :1] + [0, image.word]])
    gap = np.zeros(4 * SHORTEST, np.uint8)
    parts, origins, position = [gap], [(0, 0, 0)], len(gap)
    for region in image.regions:
        near = blanks[(blanks[:, 0] < region.end) & (blanks[:, 1] > region.start)] - region.start
        content = np.frombuffer(region.data, np.uint8)
        if len(near):
            content = content * ~covered(len(content), near[:, 0], near[:, 1])
        # A section of code alone has nothing left but filler, which is not printable.
        if not (content - np.uint8(0x20) < 0x5F).any():
            continue
        parts += [content, gap]
        origins.append((region.start, region.end, position))
        position += len(region.data) + len(gap)
    return np.concatenate(parts), np.array(origins)


def _runs(mask: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Runs of at least SHORTEST, in a mask that begins and ends with False."""
    long = mask[: len(mask) - SHORTEST + 1].copy()
    for shift in range(1, SHORTEST):
        long &= mask[shift : shift + len(long)]
    edges = np.flatnonzero(long[1:] != long[:-1]) + 1
    return edges[::2], edges[1::2] + SHORTEST - 1


def _narrow(memory: NDArray, printable: NDArray, marks: NDArray) -> NDArray[np.int64]:
    starts, ends = _runs(printable)
    if not len(starts):
        return pairs()
    run = np.searchsorted(starts, marks, "right") - 1
    in_text = (run >= 0) & (marks < ends[run])
    interior = in_text & (marks > starts[run])
    cuts, run = marks[interior], run[interior]
    # Rust and Go run their literals together. C linkers let one literal be the tail of another.
    joined = np.bincount(run, minlength=len(starts)) >= (1 if interior.sum() > 0.3 * in_text.sum() else 4)
    joined |= memory[ends] != 0
    tails = np.column_stack([cuts, ends[run]])[~joined[run]]
    cuts = cuts[joined[run]]
    spans = np.concatenate([np.column_stack([np.sort(np.r_[starts, cuts]), np.sort(np.r_[ends, cuts])]), tails])

    starts, ends = spans.T
    marked = find(marks, starts) >= 0
    bounded = (memory[starts - 1] == 0) & (memory[ends] == 0) & (ends - starts > SHORTEST)
    # Tabs and line ends are also small numbers, which fill many a table.
    controls = np.flatnonzero(printable & (memory < 0x20))
    letters = ends - starts - (np.searchsorted(controls, ends) - np.searchsorted(controls, starts))
    wordy = (letters * 4 >= (ends - starts) * 3) & (letters >= SHORTEST - 1)
    return spans[(ends - starts >= SHORTEST) & wordy & (marked | bounded | (ends - starts >= _SELF_EVIDENT))]


def _wide(memory: NDArray, printable: NDArray, marks: NDArray) -> NDArray[np.int64]:
    """UTF-16 text in the ASCII range."""
    letter = printable[:-1] & (memory[1:] == 0)
    spans = np.concatenate([np.column_stack(_runs(letter[parity::2].copy())) * 2 + parity for parity in (0, 1)])
    # The last letter of narrow text and its terminator look like one wide letter.
    spans[printable[spans[:, 0] - 1], 0] += 2
    length = (spans[:, 1] - spans[:, 0]) // 2
    return spans[(length > SHORTEST) | (length == SHORTEST) & (find(marks, spans[:, 0]) >= 0)]
