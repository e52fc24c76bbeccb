"""The tables that Delphi and C++Builder put among a unit's code: its classes, its types and its finalization.

The layouts are those of the `System` and `System.TypInfo` units, from Delphi 3 on.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import integers, pairs
from kinsift.programs.library_names import library_names
from kinsift.programs.native.image import Image
from kinsift.programs.native.self_description.memory import aligned_words, number_at, pointer_at, pointers_at
from kinsift.programs.native.self_description.units import Marks

DELPHI = "Delphi"
# A class's table begins with a pointer to its virtual methods, this many words on. Compilers have added slots.
_HEADER_WORDS = (16, 19, 22, 25)
_TYPE_INFO, _METHOD_TABLE, _CLASS_NAME = 4, 6, 8  # slots of that header
_ROOT_CLASS = "TObject"
_NAME = re.compile(r"[A-Za-z_{:][!-~]*")
_UNIT = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_LONGEST_PADDING = 16
_MOST_UNITS = 20_000
_MOST_TYPES = 500_000
_MOST_CLASSES = 100_000
_MOST_METHODS = 512
_MOST_CANDIDATES = 4096
_OLD_TABLE_WORDS, _NEW_TABLE_WORDS = 2, 6  # of the initialization table; Delphi 2010 added the types and unit names
_NEXT_UNIT = 1  # in the table of types


def short_string(image: Image, place: int) -> str:
    """A length byte and as many characters."""
    data = image.read(place, 256)
    return bytes(data[1 : 1 + data[0]]).decode("latin-1") if len(data) else ""


def unit_of_class(image: Image, type_info: int, holders: NDArray[np.int64]) -> str:
    """After the class's name come pointers to its table and its parent, a count of properties, and its unit's name.

    `holders` are the places that point to the class's table.
    """
    name_end = type_info + 2 + number_at(image, type_info + 1, 1)
    near = holders[(holders >= name_end) & (holders <= name_end + _LONGEST_PADDING)]
    unit = short_string(image, int(near[0]) + 2 * image.word + 2) if len(near) else ""
    return unit if _UNIT.fullmatch(unit) else ""


def delphi_marks(image: Image) -> Marks | None:
    """None for any other program."""
    tables = _class_tables(image)
    if not len(tables):
        return None
    table = _initialization_table(image)
    marks = [*_class_marks(image, tables), *(_type_marks(image, table) if table >= 0 else ())]
    places, units = integers(place for place, _ in marks), [unit for _, unit in marks]
    routines = _routine_pairs(image, table) if table >= 0 else pairs()
    # From Delphi 2006 on, all initializations lie together behind the units.
    return Marks(DELPHI, places, units, routines[:, 1], routines[image.is_code(routines[:, 0])])


def _class_tables(image: Image) -> NDArray[np.int64]:
    """All have a header of the size that the root class has."""
    found = [(places, image.offsets(values) - places) for places, values in aligned_words(image)]
    for size in _HEADER_WORDS:
        tables = np.concatenate([places[distances == size * image.word] for places, distances in found])
        names = pointers_at(image, tables[:_MOST_CLASSES] + _CLASS_NAME * image.word).tolist()
        if _ROOT_CLASS in (short_string(image, name) for name in names):
            return tables[:_MOST_CLASSES]
    return integers()


def _class_marks(image: Image, tables: NDArray[np.int64]) -> Iterator[tuple[int, str]]:
    """Before Delphi 2010 most classes do not name their unit. A stock one stands for it, as ".TList"."""
    slots = (pointers_at(image, tables + slot * image.word).tolist() for slot in (_CLASS_NAME, _TYPE_INFO))
    for table, name_place, type_info in zip(tables.tolist(), *slots, strict=True):
        name = short_string(image, name_place)
        if not _NAME.fullmatch(name):
            continue
        unit = unit_of_class(image, type_info, integers([type_info + 2 + len(name)])) if type_info >= 0 else ""
        if "<" in name:
            # A generic class is compiled into each unit that uses it, so it says nothing of its neighbours.
            yield from ((method, f"{unit}.{name}") for method in _listed_methods(image, table))
        elif unit:
            yield table, unit
        elif library_names().whose(DELPHI, f".{name}"):
            yield table, f".{name}"


def _listed_methods(image: Image, table: int) -> list[int]:
    """Those in the extended part of the method table, which follows the published ones."""
    methods = pointer_at(image, table + _METHOD_TABLE * image.word)
    if methods < 0 or number_at(image, methods, 2):
        return []
    count = min(number_at(image, methods + 2, 2), _MOST_METHODS)
    entries = pointers_at(image, methods + 4 + (image.word + 4) * np.arange(count))
    addresses = pointers_at(image, entries + 2)
    return addresses[image.is_code(addresses)].tolist()


def _initialization_table(image: Image) -> int:
    """A count, and a pointer to as many pairs of routines just behind it. -1 if there is none."""
    for places, values in aligned_words(image):
        counts, distances = values[:-1] & 0xFFFFFFFF, image.offsets(values[1:]) - places[:-1]
        is_header = np.isin(distances, (_OLD_TABLE_WORDS * image.word, _NEW_TABLE_WORDS * image.word))
        candidates = places[:-1][is_header & (counts > 1) & (counts < _MOST_UNITS)]
        # It follows the last unit.
        for table in candidates[::-1][:_MOST_CANDIDATES].tolist():
            routines = _routines(image, table)
            addresses = image.offsets(routines[routines != 0])
            # What the linker has dropped points to a dummy in the data.
            if len(addresses) > 2 and addresses.min() >= 0 and image.is_code(addresses).mean() > 0.5:
                return table
    return -1


def _routines(image: Image, table: int) -> NDArray[np.int64]:
    """Each unit's initialization and finalization in turn, or 0 where it has none."""
    slots = pointer_at(image, table + image.word) + image.word * np.arange(2 * number_at(image, table, 4))
    return image.gather(slots, f"u{image.word}")


def _routine_pairs(image: Image, table: int) -> NDArray[np.int64]:
    """(initialization, finalization) of the units that have the latter. It ends the unit's code."""
    routines = image.offsets(_routines(image, table)).reshape(-1, 2)
    return routines[image.is_code(routines[:, 1])]


def _type_marks(image: Image, table: int) -> Iterator[tuple[int, str]]:
    """From Delphi 2010 on, the table also lists each unit's name and types."""
    word = image.word
    if pointer_at(image, table + word) != table + _NEW_TABLE_WORDS * word:
        return
    count = min(number_at(image, table + 2 * word, 4), _MOST_TYPES)
    types = image.numbers(pointer_at(image, table + 3 * word), count, f"u{word}")
    units, place = [], pointer_at(image, table + 5 * word)
    for _ in range(min(number_at(image, table + 4 * word, 4), _MOST_UNITS)):
        units.append(short_string(image, place))
        place += 1 + len(units[-1])
    numbers = np.cumsum(types == _NEXT_UNIT)
    holders = image.offsets(types)
    is_listed = image.is_code(holders) & (numbers < len(units))
    for type_info, number in zip(pointers_at(image, holders[is_listed]).tolist(), numbers[is_listed], strict=True):
        if _UNIT.fullmatch(units[number]) and "<" not in short_string(image, type_info + 1):
            yield type_info, units[number]
