"""Reading the tables that a compiler leaves in a program's data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import integers, look_up, sorted_rows
from kinsift.programs.literals import places_among
from kinsift.programs.native.image import Image
from kinsift.programs.native.strings import Strings


@dataclass(frozen=True)
class Layout:
    """Where a `Program`'s functions and strings lie in its image."""

    image: Image
    data: bytes  # the whole file, if there is one
    starts: NDArray[np.int64]  # of the functions
    found: Strings
    strings: tuple[str, ...]  # those of them that the program keeps

    @cached_property
    def text(self) -> str:
        """All strings, each between zeros, so that one search rules a language out."""
        return "\0".join(["", *self.strings, ""])

    @cached_property
    def string_places(self) -> NDArray[np.int64]:
        """(index into the program's strings, place) for every copy of a string in the image."""
        addresses = self.found.addresses
        indices = places_among(self.found.texts[: len(addresses)], self.strings)
        return np.column_stack([indices, addresses])[indices >= 0]


def holds(image: Image, marker: bytes) -> bool:
    return any(marker in bytes(region.data) for region in image.regions)


def aligned_words(image: Image) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    """For each region, the place and the value of every word of a pointer's size."""
    for region in image.regions:
        first = region.start + -region.start % image.word
        values = image.numbers(first, len(region.data), f"i{image.word}")
        yield first + image.word * np.arange(len(values)), values


def pointers_at(image: Image, places: NDArray) -> NDArray[np.int64]:
    """Where the pointer at each place leads, or -1. Some files hold a pointer only in its relocation."""
    relocated = look_up(image.pointers, places)
    stored = image.offsets(image.gather(places, f"u{image.word}"))
    return np.where(relocated >= 0, relocated, np.where(stored > 0, stored, -1))


def pointer_at(image: Image, place: int) -> int:
    return int(pointers_at(image, integers([place]))[0])


def number_at(image: Image, place: int, size: int) -> int:
    return int.from_bytes(image.read(place, size), image.byte_order)


def code_pointers(image: Image, starts: NDArray, most: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The runs of pointers to code that begin at these places: which run each pointer is in, and where it leads."""
    runs, found_runs, found = np.arange(len(starts)), [integers()], [integers()]
    for slot in range(most):
        targets = pointers_at(image, starts[runs] + slot * image.word)
        goes_on = image.is_code(targets)
        runs = runs[goes_on]
        if not len(runs):
            break
        found_runs.append(runs)
        found.append(targets[goes_on])
    return np.concatenate(found_runs), np.concatenate(found)


def without_inherited(tables: NDArray, parents: NDArray, classes: NDArray, methods: NDArray) -> NDArray[np.int64]:
    """Of (row of a class, method), those that the class's parent lacks. `parents` are places, as `tables` are."""
    parent_rows = look_up(sorted_rows(np.column_stack([tables, np.arange(len(tables))])), parents)
    is_inherited = np.isin(parent_rows[classes] << 32 | methods, classes << 32 | methods)
    return np.column_stack([classes, methods])[~is_inherited]
