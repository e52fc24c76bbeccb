"""A .NET program that was compiled ahead of time. Its code is sorted by assembly.

The table for stack traces names nearly every method. Where the build left it out, the map of types still leads to the
virtual methods.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

import numpy as np

from kinsift._util.arrays import integers, pairs, places_in_runs
from kinsift.programs.library_names import library_names
from kinsift.programs.native.image import Image
from kinsift.programs.native.self_description.memory import Layout, holds, pointers_at, without_inherited
from kinsift.programs.native.self_description.native_format import Cursor, Metadata, table_entries
from kinsift.programs.native.self_description.units import Marks, with_units
from kinsift.programs.program import Program

NATIVE_AOT = ".NET NativeAOT"
_METADATA_MAGIC = b"\xfd\xdf\xad\xde"
_HEADER = re.compile(rb"(?s)RTR\0.{8}(..)([\x0c\x10\x18])\x01")  # the count of its sections, and the size of each entry
_TYPE_MAP, _REFERENCES, _METADATA, _STACK_TRACES = 301, 308, 313, 327  # sections
_NEW_TYPE = 0x01  # in a command of the table for stack traces
_NUMBERS_AFTER = {0x02: 1, 0x04: 1, 0x08: 2}  # a new name, signature and generic signature
_RUNTIME = "System.Private.Runtime"
_MOST_SECTIONS = 128
_MOST_METHODS = 1024
_LONGEST_STRETCH = 128  # identical methods are folded into one, so a mark may stray

Sections = dict[int, tuple[int, bytes]]


def describe_native_aot(program: Program, layout: Layout) -> Program | None:
    image = layout.image
    sections = _sections(image) if holds(image, _METADATA_MAGIC) else {}
    if _METADATA not in sections:
        return None
    metadata = Metadata(sections[_METADATA][1])
    try:
        methods = list(_traced_methods(sections)) or list(_virtual_methods(image, sections))
        named = [(place, assembly) for place, token in methods if (assembly := metadata.assembly_of(token))]
    except (IndexError, OverflowError):  # tables of another layout
        named = []
    if named and library_names().whose(NATIVE_AOT, max(named)[1]):
        # The collector and the rest of the runtime follow the managed code.
        named += [(start, _RUNTIME) for start in layout.starts[layout.starts > max(named)[0]].tolist()]
    places, assemblies = integers(place for place, _ in named), [assembly for _, assembly in named]
    described = with_units(program, layout.starts, Marks(NATIVE_AOT, places, assemblies, reach=_LONGEST_STRETCH))
    # No code refers to the names in the metadata or to the framework's messages.
    is_used = np.bincount(program.string_uses[:, 1], minlength=len(program.strings)) > 0
    return described.without_strings(~is_used)


def _sections(image: Image) -> Sections:
    """The place and the bytes of those that are read here."""
    for region in image.regions:
        for header in _HEADER.finditer(region.data):
            count, size = min(struct.unpack("<H", header[1])[0], _MOST_SECTIONS), header[2][0]
            entries = region.start + header.end() + size * np.arange(count)
            starts = pointers_at(image, entries + 8)
            # An entry holds the section's end, or in later versions its size.
            has_end = size == 8 + 2 * image.word
            sizes = (
                pointers_at(image, entries + 8 + image.word) - starts if has_end else image.gather(entries + 4, "u4")
            )
            rows = {kind: row for row, kind in enumerate(image.gather(entries, "u4").tolist())}
            sections = {
                kind: (int(starts[row]), bytes(image.read(starts[row], max(sizes[row], 0))))
                for kind, row in rows.items()
                if kind in (_TYPE_MAP, _REFERENCES, _METADATA, _STACK_TRACES)
            }
            return sections if sections.get(_METADATA, (0, b""))[1].startswith(_METADATA_MAGIC) else {}
    return {}


def _traced_methods(sections: Sections) -> Iterator[tuple[int, int]]:
    """(place, token of its type). Each entry says what differs from the last, and the distance to its method."""
    start, data = sections.get(_STACK_TRACES, (0, b""))
    cursor, token = Cursor(data, 4), 0
    while cursor.position < len(data):
        command = cursor.fixed(1)
        if command & _NEW_TYPE:
            token = cursor.fixed(4)
        for _ in range(sum(count for bit, count in _NUMBERS_AFTER.items() if command & bit)):
            cursor.number()
        yield start + cursor.position + cursor.fixed(4, signed=True), token


def _virtual_methods(image: Image, sections: Sections) -> Iterator[tuple[int, int]]:
    """(place, token of its type). A type's table has its flags, size, parent, count of methods, hash and methods."""
    if _TYPE_MAP not in sections or _REFERENCES not in sections:
        return
    indices, tokens = pairs((entry.number(), entry.number()) for entry in table_entries(sections[_TYPE_MAP][1])).T
    references = sections[_REFERENCES][0] + 4 * indices
    tables = references + image.gather(references, "i4")
    counts = np.minimum(image.gather(tables + 8 + image.word, "u2"), _MOST_METHODS)
    types = np.repeat(np.arange(len(tables)), counts)
    methods = pointers_at(image, tables[types] + 16 + image.word * (1 + places_in_runs(counts)))
    parents = pointers_at(image, tables + 8)
    for row, method in without_inherited(tables, parents, types, methods).tolist():
        if method >= 0:
            yield method, int(tokens[row])
