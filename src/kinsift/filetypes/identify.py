"""Questions to the table of file types. A `head` is a file's first `LONGEST_HEAD_BYTES`, or more."""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Literal

from kinsift.filetypes.filetype import Clues, FileType
from kinsift.filetypes.layout import DamagedFile, Layout
from kinsift.filetypes.table import FILE_TYPES

STUBS = tuple(type for type in FILE_TYPES if type.within == "executable")
CARVED = {type.name: type for type in FILE_TYPES if type.measure}
_EXECUTABLES = tuple(type for type in FILE_TYPES if type.layout)
_READ = tuple(type for type in FILE_TYPES if type.reader)
_OPENED = tuple(type for type in FILE_TYPES if type.opener and not type.within)
_DATA_SETS = tuple(type for type in FILE_TYPES if type.data_format)
_LONGEST_MAGIC = 8


def _matching(types: Iterable[FileType], head: bytes, name: str = "") -> Iterator[FileType]:
    clues = Clues(name, head)
    return (type for type in types if type.matches(clues))


def identify(head: bytes, name: str = "") -> FileType:
    return next(_matching(FILE_TYPES, head, name))


def is_type(wanted: str, head: bytes) -> bool:
    """Whether it begins as that type does, whatever else it may be."""
    return any(_matching((type for type in FILE_TYPES if type.name == wanted), head))


def readable_types(head: bytes, name: str = "") -> Iterator[FileType]:
    """Those whose reader may take it, the likeliest first. For a zip file, see `type_within`."""
    return _matching(_READ, head, name)


def looks_like_program(head: bytes, name: str = "") -> bool:
    return any(readable_types(head, name))


def is_zipped_program(type_name: str | None) -> bool:
    return any(type.within and type.name == type_name for type in _READ)


def type_to_open(head: bytes, name: str = "", opens_programs: bool = True) -> FileType | None:
    """Its type, if that has an opener. Without `opens_programs`, pictures and text are samples and stay shut."""
    if not any(_matching(_OPENED, head, name)):  # as with most files, which are spared the other rows
        return None
    type = identify(head, name)
    stays_shut = not opens_programs and (type.reader or type.data_format or type.text is not None)
    return type if type.opener and not stays_shut else None


def may_carry(head: bytes, name: str = "") -> bool:
    return identify(head, name).may_carry


def data_set_type(head: bytes, name: str) -> FileType | None:
    return next(_matching(_DATA_SETS, head, name), None)


def executable_type(head: bytes) -> FileType | None:
    return next(_matching(_EXECUTABLES, head), None)


def type_within(wider: Literal["zip", "ole"], member_names: Collection[str]) -> FileType | None:
    """None for a plain archive."""
    names = set(member_names)
    narrower = (type for type in FILE_TYPES if type.within == wider)
    return next((type for type in narrower if type.has_members is None or type.has_members(names)), None)


def stub_with(holds: Callable[[bytes], bool], layout: Layout) -> FileType | None:
    """`holds` says whether a marker lies in the program itself, and not in one that it carries."""
    if layout.is_library or layout.is_managed:
        return None
    fitting = (stub for stub in STUBS if layout.code_bytes <= stub.most_code_bytes)
    return next((stub for stub in fitting if any(map(holds, stub.markers))), None)


def layout_of(data: bytes, start: int = 0) -> Layout | None:
    """None unless an executable's sound header lies at `start`."""
    type = executable_type(data[start : start + _LONGEST_MAGIC])
    try:
        return type.layout(memoryview(data)[start:]) if type and type.layout else None
    except (DamagedFile, struct.error, OverflowError):
        return None
