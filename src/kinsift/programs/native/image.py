"""A program as its loader would map it, with what its tables say about the code."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import integers, pairs
from kinsift.programs.program import UnreadableProgram, check_limit

MAX_SPAN = 2**31 - 2**16
MAX_REGIONS = 1000


@dataclass(frozen=True)
class Region:
    start: int
    data: memoryview
    executable: bool
    writable: bool = False
    size: int = 0  # in memory, where that is more than the file holds

    @cached_property
    def end(self) -> int:
        return self.start + len(self.data)


@dataclass
class Image:
    """Every address but `base` is an offset from `base`, so that it fits 32 bits."""

    format: str
    architecture: str
    base: int
    word: int  # bytes in a pointer
    regions: list[Region]
    byte_order: Literal["little", "big"] = "little"
    code_order: Literal["little", "big"] | None = None  # where instructions do not follow the data
    movable: bool = False  # position-independent: no instruction holds an absolute address
    entry: int | None = None
    starts: NDArray[np.int64] = field(default_factory=integers)  # certain function starts
    extents: NDArray[np.int64] = field(default_factory=pairs)  # (start, end) of code that holds no other function
    fragments: NDArray[np.int64] = field(default_factory=pairs)  # (start of an extent, function that owns it)
    complete: bool = False  # the starts and extents name every function
    pointers: NDArray[np.int64] = field(default_factory=pairs)  # (place, address stored there), by place
    relocated: bool = False  # the pointers come from relocations, and are no guesses
    slots: dict[int, str] = field(default_factory=dict)  # place of an import's address: its name
    imports: list[str] = field(default_factory=list)  # beyond those in slots
    stubs: NDArray[np.int64] | None = field(default_factory=pairs)  # linkage code; None where its place is unknown
    global_pointer: int | None = None  # the GOT, the TOC or whatever a register holds throughout
    got: NDArray[np.int64] = field(default_factory=pairs)  # (start, end) of addresses that only the loader changes
    modes: NDArray[np.int64] = field(default_factory=pairs)  # (address, whether it is Thumb code) where ARM says
    metadata: list[tuple[int, int]] = field(default_factory=list)  # (start, end) of tables: neither code nor text
    undecoded: NDArray[np.int64] = field(default_factory=pairs)  # (start, end) of functions that are only skimmed
    own_names: set[str] = field(default_factory=set)  # module and debug file names
    exports: set[str] = field(default_factory=set)
    exported: NDArray[np.int64] = field(default_factory=integers)  # functions that a shared library offers

    @cached_property
    def span(self) -> int:
        return max((region.start + max(region.size, len(region.data)) for region in self.regions), default=0)

    def place(self, regions: list[Region]) -> None:
        """Replace the regions, and forget the span of the old ones."""
        self.regions = regions
        vars(self).pop("span", None)

    def read(self, start: int, size: int) -> memoryview:
        """The bytes there, or fewer if the region ends."""
        for region in self.regions:
            if region.start <= start < region.end:
                return region.data[start - region.start : start - region.start + size]
        return memoryview(b"")

    def joined(self, pieces: NDArray[np.int64]) -> tuple[bytes, NDArray[np.int64]]:
        """Bytes that hold the (start, end) pieces as `read` gives them, and each one's start, end and address."""
        parts, places, size = [], np.zeros((len(pieces), 2), np.int64), 0
        for region in self.regions:
            inside = np.flatnonzero((pieces[:, 0] >= region.start) & (pieces[:, 0] < region.end))
            if len(inside):
                offsets = np.minimum(pieces[inside], region.end) - region.start
                parts.append(region.data[offsets.min() : offsets.max()])
                places[inside] = offsets - offsets.min() + size
                size += len(parts[-1])
        return b"".join(parts), np.column_stack([places, pieces[:, 0]])

    def numbers(self, start: int, count: int, kind: str) -> NDArray[np.int64]:
        """Up to `count` integers of a NumPy type such as "u4"."""
        dtype = self._dtype(kind)
        data = self.read(start, count * dtype.itemsize)
        return np.frombuffer(data, dtype, len(data) // dtype.itemsize).astype(np.int64)

    def instructions(self, start: int, count: int, kind: str) -> NDArray[np.int64]:
        """As `numbers`, in the byte order of the code."""
        numbers = self.numbers(start, count, kind)
        if self.code_order in (None, self.byte_order):
            return numbers
        return numbers.astype(kind).byteswap().astype(np.int64)

    def gather(self, places: NDArray, kind: str) -> NDArray[np.int64]:
        """The integer at each place, or 0 where nothing is mapped."""
        dtype = self._dtype(kind)
        found = np.zeros(len(places), np.int64)
        lowest, highest = (places.min(), places.max()) if len(places) else (0, -1)
        for region in [region for region in self.regions if region.start <= highest and region.end > lowest]:
            room = len(region.data) - dtype.itemsize + 1
            inside = np.flatnonzero((places >= region.start) & (places < region.start + room))
            if len(inside):
                found[inside] = np.ndarray(room, dtype, region.data, strides=1)[places[inside] - region.start]
        return found

    def offset(self, absolute: int) -> int:
        return absolute - self.base if 0 <= absolute - self.base < MAX_SPAN else -1

    def offsets(self, absolute: NDArray) -> NDArray[np.int64]:
        """Absolute addresses as offsets, or -1 where they fall outside the image."""
        offsets = (absolute.astype(np.uint64) - np.uint64(self.base)).view(np.int64)
        if self.word == 4:
            offsets &= 0xFFFFFFFF
        return np.where((offsets >= 0) & (offsets < self.span), offsets, -1)

    def stored_pointers(self, places: NDArray) -> NDArray[np.int64]:
        """(place, offset) rows for the places that hold an address in the image."""
        rows = np.column_stack([places, self.offsets(self.gather(places, f"u{self.word}"))])
        return rows[rows[:, 1] >= 0]

    def guessed_pointers(self) -> NDArray[np.int64]:
        """Without relocations, any aligned word of data that could be an address counts as one."""
        rows = [pairs()]
        for region in [region for region in self.regions if not region.executable] or self.regions:
            first = region.start + -region.start % self.word
            values = self.offsets(self.numbers(first, len(region.data), f"u{self.word}"))
            found = np.flatnonzero(values > 0)
            rows.append(np.column_stack([first + found * self.word, values[found]]))
        return np.concatenate(rows)

    def is_code(self, addresses: NDArray) -> NDArray[np.bool_]:
        edges = integers(edge for region in self.regions if region.executable for edge in (region.start, region.end))
        return (edges.searchsorted(addresses, "right") & 1).astype(bool)

    def _dtype(self, kind: str) -> np.dtype:
        return np.dtype(("<" if self.byte_order == "little" else ">") + kind)


def lay_out(regions: Iterable[Region], file_size: int) -> list[Region]:
    """Sort the regions and trim overlaps; refuse a layout that would make the work outgrow the file."""
    laid: list[Region] = []
    for region in sorted(regions, key=lambda region: region.start):
        skipped = max(0, (laid[-1].end if laid else 0) - region.start)
        size = max(region.size, len(region.data)) - skipped
        if size > 0:
            check_limit(region.start + skipped + size, MAX_SPAN, "bytes of address space")
            laid.append(Region(region.start + skipped, region.data[skipped:], region.executable, region.writable, size))
    check_limit(len(laid), MAX_REGIONS, "sections")
    if sum(len(region.data) for region in laid) > 2 * file_size:
        raise UnreadableProgram("damaged: its sections map the same bytes many times")
    return laid


def regions_around(memory: bytes, code: range) -> list[Region]:
    """For memory from address 0 on that has no sections: its code, and the data before and after."""
    view = memoryview(memory)
    stop = code.stop + -code.stop % 16  # tables are searched for at aligned places in a region
    edges = ((0, code.start, False), (code.start, stop, True), (stop, len(memory), False))
    return lay_out((Region(start, view[start:end], is_code) for start, end, is_code in edges), len(memory))


def text(name: str | bytes) -> str:
    """LIEF hands back bytes where a name is not UTF-8."""
    return name if isinstance(name, str) else name.decode("latin-1")
