"""Go's function table (pclntab) and build information, which stripping leaves in place.

The layouts are those of the `debug/gosym` and `debug/buildinfo` packages, from Go 1.2 on.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, integers, look_up, sorted_rows, within
from kinsift.programs.library_names import library_names
from kinsift.programs.native.image import Image
from kinsift.programs.program import MAX_FUNCTIONS, Program, Provenance

_HEADERS = {
    "little": re.compile(rb"([\xfb\xfa\xf0\xf1])\xff\xff\xff\0\0[\1\2\4][\4\x08]"),
    "big": re.compile(rb"\xff\xff\xff([\xfb\xfa\xf0\xf1])\0\0[\1\2\4][\4\x08]"),
}
_GO_1_2, _GO_1_16 = b"\xfb", b"\xfa"
_MOST_HEADERS = 8  # a program that reads Go files holds the magic numbers as constants too
_MODULE_TEXT = 22  # the word of the runtime's `moduledata` that holds the address of the code
_LONGEST_NAME = 512

_BUILD_INFO = re.compile(rb"path\t[!-~]+\n(?:(?:mod|dep|=>|build)\t[^\n]*\n+)*")
_BUILD_INFO_MARK = bytes.fromhex("3077af0c9274080241e1c107e6d618e6")
_COPIED = re.compile(r"/(?:vendor|third[_-]?party)/")
_GENERATED = ("type:", "type..", "go:", "go..", "go.(", "go.struct", "go.interface")
_GENERIC_ARGUMENTS = re.compile(r"\[.*\]")
_COMPILER_MADE = re.compile(r"\.(?:func|gowrap|deferwrap)?\d+|-fm$|-range\d+|·dwrap·\d+")


@dataclass(frozen=True)
class GoTable:
    extents: NDArray[np.int64]  # (start, end) of each function, ascending
    names: list[str]
    place: tuple[int, int]  # of the table itself
    own_modules: frozenset[str]
    other_modules: frozenset[str]

    def mark(self, image: Image) -> None:
        """Tell the function finder where the functions are. The table's names are no strings of the program."""
        image.starts = distinct(image.starts, self.extents[:, 0])
        others = image.extents[~within(self.extents, image.extents[:, 0])]  # Windows lists only some of Go's
        image.extents = sorted_rows(np.concatenate([self.extents, others]))
        image.metadata.append(self.place)

    @cached_property
    def packages(self) -> list[str]:
        return [_split(name)[0] for name in self.names]

    @cached_property
    def provenance(self) -> NDArray[np.uint8]:
        whose = {package: self._provenance(package) for package in set(self.packages)}
        return np.fromiter(map(whose.get, self.packages), np.uint8, len(self.packages))

    def describe(self, program: Program, base: int) -> Program:
        offsets = (program.addresses - np.uint64(base)).astype(np.int64)
        rows = self.extents[:, 0].searchsorted(offsets, "right") - 1
        rows[offsets >= self.extents[-1, 1]] = -1  # C code, in a program that uses cgo
        provenance = np.append(self.provenance, np.uint8(Provenance.UNTOLD))[rows]
        names = [""] * len(rows)
        for function in np.flatnonzero((provenance <= Provenance.OWN) & (rows >= 0)).tolist():
            names[function] = _own_name(self.names[rows[function]])
        packages = tuple(map([*self.packages, ""].__getitem__, rows.tolist()))
        described = replace(program, provenance=provenance, names=tuple(names), packages=packages, runtime="Go")
        telling = [module for module in self.own_modules if "/" in module]
        names_module = np.zeros(len(program.strings), bool)
        for module in telling:
            names_module |= np.array([module in text for text in program.strings], bool)
        return described.without_strings(names_module)

    def _provenance(self, package: str) -> int:
        if package == "main":
            return Provenance.OWN
        if _COPIED.search(package):
            return Provenance.LIBRARY
        path = package
        while path:  # the longest module path wins, as one module can lie inside another
            if path in self.own_modules:
                return Provenance.OWN
            if path in self.other_modules:
                return Provenance.LIBRARY
            path = path.rpartition("/")[0]
        return library_names().whose("Go", package) if package else Provenance.RUNTIME


def _split(symbol: str) -> tuple[str, str]:
    """The package and the rest. Assembly routines and what the compiler generates for types have no package."""
    if "[" in symbol:
        symbol = _GENERIC_ARGUMENTS.sub("", symbol)
    dot = symbol.find(".", symbol.rfind("/") + 1)
    if dot < 0 or symbol.startswith(_GENERATED):
        return "", symbol
    return symbol[:dot].replace("%2e", "."), symbol[dot + 1 :]


def _own_name(symbol: str) -> str:
    return _COMPILER_MADE.sub("", _split(symbol)[1])


def find_go_table(image: Image) -> GoTable | None:
    """None for any other program, and for one whose table was garbled."""
    magic = _HEADERS[image.byte_order]
    # A search for the rare bytes alone is many times as fast as the pattern's.
    for region in image.regions:
        words = image.numbers(region.start, 0, "u4") if len(region.data) < 64 else _words(image, region.data)
        candidates = np.flatnonzero((words >= 0xFFFFFFF0) & (words <= 0xFFFFFFFB) & _is_header_tail(image, words))
        for offset in (4 * candidates[:_MOST_HEADERS]).tolist():
            header = magic.match(region.data[offset : offset + 8])
            if header and (table := _read_table(image, region.start + offset, header[1])):
                return table
    return None


def _words(image: Image, data: memoryview) -> NDArray[np.uint32]:
    return np.frombuffer(data, "<u4" if image.byte_order == "little" else ">u4", len(data) // 4)


def _is_header_tail(image: Image, words: NDArray) -> NDArray[np.bool_]:
    """Whether the next word ends in the size of a pointer, after two zero bytes."""
    mask, wanted = (0xFF00FFFF, image.word << 24) if image.byte_order == "little" else (0xFFFF00FF, image.word)
    return np.append(words[1:] & mask == wanted, False)[: len(words)]


def _read_table(image: Image, start: int, version: bytes) -> GoTable | None:
    word, pointer = image.word, f"u{image.word}"
    fields = image.numbers(start + 8, 8, pointer).tolist()
    if len(fields) < 8 or not 0 < fields[0] <= MAX_FUNCTIONS:
        return None
    count = fields[0]
    if version == _GO_1_2:
        names_at, functions_at, list_at, size = 0, 0, 8 + word, word
    elif version == _GO_1_16:
        names_at, functions_at, list_at, size = fields[2], fields[6], fields[6], word
    else:
        names_at, functions_at, list_at, size = fields[3], fields[7], fields[7], 4
    if not all(0 <= offset < image.span for offset in (names_at, functions_at)):
        return None
    listed = image.numbers(start + list_at, 2 * count + 1, f"u{size}")
    if len(listed) <= 2 * count:
        return None
    entries = listed[::2]
    relative = version not in (_GO_1_2, _GO_1_16)
    entries = entries + _text_start(image, start) if relative else image.offsets(entries)
    if (np.diff(entries) < 0).any() or not image.is_code(entries[:-1]).all():
        return None
    records = start + functions_at + listed[1::2]
    name_offsets = image.gather(records + size, "i4")
    heap = bytes(image.read(start + names_at, max(int(name_offsets.max()), 0) + _LONGEST_NAME))
    names = [heap[at : at + _LONGEST_NAME].partition(b"\0")[0].decode(errors="replace") for at in name_offsets.tolist()]
    if not any(name.startswith("runtime.") for name in names):
        return None
    filled = np.flatnonzero(np.diff(entries) > 0)
    extents = np.column_stack([entries[:-1], entries[1:]])[filled]
    place = start, min(max(int(records.max()), start + names_at + len(heap)), image.span)
    return GoTable(extents, [names[row] for row in filled], place, *_modules(image)) if len(filled) else None


def _text_start(image: Image, table: int) -> int:
    """Function addresses count from here. Later versions keep it only in `moduledata`, which points to the table."""
    holders = image.pointers[image.pointers[:, 1] == table, 0]
    places = np.append(holders + _MODULE_TEXT * image.word, table + 8 + 2 * image.word)
    stored = np.concatenate([look_up(image.pointers, places), image.offsets(image.gather(places, f"u{image.word}"))])
    first_code = integers(region.start for region in image.regions if region.executable)
    candidates = np.concatenate([stored[(stored > 0) & image.is_code(stored)], first_code, [0]])
    return int(candidates[0])


def _modules(image: Image) -> tuple[frozenset[str], frozenset[str]]:
    """The paths of the authors' modules, and of those that they depend on. One built from a local folder is theirs."""
    own: set[str] = set()
    others: set[str] = set()
    module = ""
    for kind, path, version, *_ in (f"{line}\t\t".split("\t") for line in _build_info(image).splitlines()):
        if kind in ("mod", "dep"):
            module = path
            (own if kind == "mod" or version == "(devel)" else others).add(module)
        elif kind == "=>" and version in ("", "(devel)"):
            own.add(module)
    return frozenset(own - {""}), frozenset(others - own)


def _build_info(image: Image) -> str:
    mark = re.compile(re.escape(_BUILD_INFO_MARK) + b"(?=path\t)")
    for region in image.regions:
        if (found := mark.search(region.data)) and (info := _BUILD_INFO.match(region.data, found.end())):
            image.metadata.append((region.start + found.start(), region.start + info.end()))
            return info[0].decode(errors="replace")
    return ""
