"""The class tables of Free Pascal and Lazarus, which lie in the data and point to their unit's methods.

The layouts are those of the `System` and `TypInfo` units of Free Pascal 3.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import find, integers, pairs, places_in_runs
from kinsift.programs.native.image import Image
from kinsift.programs.native.self_description.delphi import short_string, unit_of_class
from kinsift.programs.native.self_description.memory import aligned_words, code_pointers, pointers_at, without_inherited
from kinsift.programs.native.self_description.units import Marks

FREE_PASCAL = "Free Pascal"
_PARENT, _CLASS_NAME, _METHOD_TABLE, _TYPE_INFO, _VIRTUAL_METHODS = 2, 3, 5, 7, 12  # slots of a class's table
_LARGEST_INSTANCE = 1 << 24
_MOST_CLASSES = 100_000
_MOST_METHODS = 2048
_TYPE_HEADER = 24  # bytes after a class's name in its type information, within which it points to its table
_LONGEST_STRETCH = 128  # classes share some stock methods, so a mark may stray
_MOST_UNITS = 5000
_MOST_CANDIDATES = 4096


def free_pascal_marks(image: Image) -> Marks | None:
    """None for any other program."""
    tables = _class_tables(image)
    names = [short_string(image, name) for name in pointers_at(image, tables + _CLASS_NAME * image.word).tolist()]
    if "TObject" not in names:
        return None
    units = _units(image, tables, names)
    classes, methods = np.concatenate([_new_virtual_methods(image, tables), _published_methods(image, tables)]).T
    is_named = np.array(list(map(bool, units)))[classes]
    named = [units[row] for row in classes[is_named]]
    return Marks(FREE_PASCAL, methods[is_named], named, _unit_ends(image), reach=_LONGEST_STRETCH)


def _class_tables(image: Image) -> NDArray[np.int64]:
    """Each begins with the size of an instance, and that size negated."""
    found = [integers()]
    for places, values in aligned_words(image):
        sizes = values[:-1]
        found.append(places[:-1][(sizes == -values[1:]) & (sizes > 0) & (sizes < _LARGEST_INSTANCE)])
    tables = np.concatenate(found)
    return tables[image.is_code(pointers_at(image, tables + _VIRTUAL_METHODS * image.word))][:_MOST_CLASSES]


def _units(image: Image, tables: NDArray[np.int64], names: list[str]) -> list[str]:
    type_infos = pointers_at(image, tables + _TYPE_INFO * image.word)
    near = (type_infos + 2 + integers(map(len, names)))[:, None] + np.arange(_TYPE_HEADER)
    holds_table = pointers_at(image, near.ravel()).reshape(near.shape) == tables[:, None]
    return [unit_of_class(image, info, near[row, holds_table[row]]) for row, info in enumerate(type_infos.tolist())]


def _new_virtual_methods(image: Image, tables: NDArray[np.int64]) -> NDArray[np.int64]:
    """(class, method) rows, without the inherited methods."""
    classes, methods = code_pointers(image, tables + _VIRTUAL_METHODS * image.word, _MOST_METHODS)
    parents = pointers_at(image, tables + _PARENT * image.word)
    # From version 3.2 on, a class points to a pointer to its parent.
    parents = np.where(find(tables, parents) >= 0, parents, pointers_at(image, parents))
    return without_inherited(tables, parents, classes, methods)


def _published_methods(image: Image, tables: NDArray[np.int64]) -> NDArray[np.int64]:
    """(class, method) rows. A form's event handlers are among them: a count, then a name and an address for each."""
    lists = pointers_at(image, tables + _METHOD_TABLE * image.word)
    counts = np.minimum(image.gather(lists, "u4"), _MOST_METHODS)
    rows = [pairs()]
    for header in {4, image.word}:  # the count is padded where the processor needs that
        entries = np.repeat(lists, counts) + header + 2 * image.word * places_in_runs(counts)
        methods = pointers_at(image, entries + image.word)
        rows.append(np.column_stack([np.repeat(np.arange(len(tables)), counts), methods])[image.is_code(methods)])
    return np.concatenate(rows)


def _unit_ends(image: Image) -> NDArray[np.int64]:
    """The table of initializations holds a count, a zero, and two routines for each unit, of which one may be nil."""
    best = integers()
    for places, values in aligned_words(image):
        counts = values[:-1]
        is_header = (counts > 1) & (counts < _MOST_UNITS) & (values[1:] == 0)
        tables, counts = places[:-1][is_header] + 2 * image.word, counts[is_header]
        is_likely = image.is_code(pointers_at(image, tables))
        for table, count in list(zip(tables[is_likely], counts[is_likely], strict=True))[:_MOST_CANDIDATES]:
            slots = table + image.word * np.arange(2 * count)
            routines = pointers_at(image, slots)
            is_nil = (routines < 0) & (image.gather(slots, f"u{image.word}") == 0)
            ends = routines.reshape(-1, 2).max(axis=1)
            if count > len(best) and (is_nil | image.is_code(routines)).all() and (ends > 0).all():
                best = ends
    return best
