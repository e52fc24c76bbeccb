"""The run-time type information of C++, as Visual C++ and the Itanium ABI lay it out.

A class's name leads to its virtual table, and so to its methods. Inline methods lie wherever they were first used, so
such a mark says little about its neighbours.
"""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import find, integers, look_up, pairs, sorted_rows
from kinsift.programs.library_names import library_names
from kinsift.programs.native.image import Image
from kinsift.programs.native.self_description.memory import Layout, code_pointers
from kinsift.programs.native.self_description.units import Marks, with_scattered_units
from kinsift.programs.program import Program

CXX = "C++"
_MICROSOFT = re.compile(r"\.\?A[VU](.+)@@")
_ITANIUM = re.compile(r"\*?(?:N?(St|S[dios])|N?([1-9]\d?)([A-Za-z_]\w*))\w*")
_SOME_ITANIUM_NAME = re.compile(r"\0(?:N?St\d|N?\d\d?[A-Za-z_]\w{4})")
_LENGTH = re.compile(r"\d{1,3}")
_ITANIUM_STARTS = frozenset("*NS123456789")
_TYPE_IN_LOCATOR = 12  # bytes
_MOST_METHODS = 1024
_FEWEST_MARKS = 8
# Authors name their own classes as these frameworks do, so such a name counts only beside the framework's root class.
_ROOT_CLASSES = {r"C[A-Z]": "CCmdTarget", r"Q": "QObject", r"wx": "wxObject"}


def describe_cxx(program: Program, layout: Layout) -> Program | None:
    if "\0.?A" in layout.text:
        return _described(program, layout, _microsoft_name, _microsoft_tables)
    if _SOME_ITANIUM_NAME.search(layout.text):
        return _described(program, layout, _itanium_name, _itanium_tables)
    return None


def _described(
    program: Program,
    layout: Layout,
    parse: Callable[[str], str | None],
    find_tables: Callable[[Image, NDArray[np.int64]], NDArray[np.int64]],
) -> Program | None:
    names = {string: name for string, text in enumerate(program.strings) if (name := parse(text))}
    names = _without_lookalikes(names)
    if not any(library_names().whose(CXX, name) for name in names.values()):
        return None
    image, places = layout.image, layout.string_places
    places = sorted_rows(places[np.isin(places[:, 0], list(names))][:, ::-1])
    tables, rows = find_tables(image, places[:, 0]).T
    strings = places[rows, 1].tolist()
    is_stock = np.zeros(len(program.strings), bool)
    is_stock[[string for string in strings if library_names().whose(CXX, names[string])]] = True

    classes, methods = code_pointers(image, tables, _MOST_METHODS)
    # An instance of a template may hold the authors' code, and theirs may only instantiate a library's.
    is_plain = np.array([not names[string].endswith("<>") for string in strings], bool)[classes]
    units = [names[strings[row]] for row in classes[is_plain]]
    if is_stock[integers(strings)[classes[is_plain]]].sum() < _FEWEST_MARKS:
        return None
    described = with_scattered_units(program, layout.starts, Marks(CXX, methods[is_plain], units, reach=0))
    return described.without_strings(is_stock) if described.provenance.any() else None


def _without_lookalikes(names: dict[int, str]) -> dict[int, str]:
    absent = [prefix for prefix, root in _ROOT_CLASSES.items() if root not in names.values()]
    lookalike = re.compile("|".join(absent) or "$^")
    return {string: f"::{name}" if lookalike.match(name) else name for string, name in names.items()}


def _microsoft_name(text: str) -> str | None:
    """The outermost namespace or class, with "<>" after it for a template. That comes last in the name."""
    if not text.startswith(".?A") or not (match := _MICROSOFT.fullmatch(text)):
        return None
    if "?$" not in text:
        return match[1].rpartition("@")[2] or None
    # A template in no namespace ends with its arguments.
    outermost = match[1].rpartition("@")[2] if "@@@" not in text[-3:] else ""
    return f"{outermost if outermost.isidentifier() else match[1].removeprefix('?$').partition('@')[0]}<>"


def _itanium_name(text: str) -> str | None:
    """The outermost namespace or class, with "<>" after it for a template. That comes first in the name."""
    if text[0] not in _ITANIUM_STARTS or not (match := _ITANIUM.fullmatch(text)):
        return None
    if match[2] and len(match[3]) < int(match[2]):
        return None
    outermost = "std" if match[1] else match[3][: int(match[2])]
    return outermost + "<>" * _has_template_arguments(text)


def _has_template_arguments(text: str) -> bool:
    """Whether an "I" follows one of the names, each of which has its length before it."""
    position = 0
    while digits := _LENGTH.search(text, position):
        position = digits.end() + int(digits[0])
        if text[position : position + 1] == "I":
            return True
    return False


def _microsoft_tables(image: Image, names: NDArray[np.int64]) -> NDArray[np.int64]:
    """(virtual table, row of its name). A table follows a pointer to a locator, which refers to the type."""
    descriptors = names - 2 * image.word
    references = image.pointers
    if image.word == 8:  # there, a locator holds an offset from the base
        references = np.concatenate(
            [
                pairs(),
                *(
                    _offsets_among(image, region.start, descriptors)
                    for region in image.regions
                    if not region.executable
                ),
            ]
        )
    rows = find(descriptors, references[:, 1])
    locators = np.column_stack([references[:, 0] - _TYPE_IN_LOCATOR, rows])[rows >= 0]
    return _following_pointers_to(image, locators)


def _offsets_among(image: Image, start: int, wanted: NDArray[np.int64]) -> NDArray[np.int64]:
    """(place, offset) for the 32-bit numbers in a region that are in the range of the wanted ones."""
    values = image.numbers(start, image.span, "u4")
    found = np.flatnonzero((values >= wanted.min(initial=image.span)) & (values <= wanted.max(initial=0)))
    return np.column_stack([start + 4 * found, values[found]])


def _itanium_tables(image: Image, names: NDArray[np.int64]) -> NDArray[np.int64]:
    """(virtual table, row of its name). A table follows a pointer to the type, whose second word points to its name."""
    rows = find(names, image.pointers[:, 1])
    return _following_pointers_to(image, np.column_stack([image.pointers[:, 0] - image.word, rows])[rows >= 0])


def _following_pointers_to(image: Image, records: NDArray[np.int64]) -> NDArray[np.int64]:
    """For (place, row) records: (the place after a pointer to one, its row)."""
    rows = look_up(sorted_rows(records), image.pointers[:, 1])
    return np.column_stack([image.pointers[:, 0] + image.word, rows])[rows >= 0]
