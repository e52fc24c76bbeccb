"""The metadata tables and heaps of a .NET assembly (ECMA-335, partition II, 22 to 24)."""

from __future__ import annotations

import re
import struct
from functools import cache

import numpy as np
from numpy.typing import NDArray

from kinsift.programs.program import UnreadableProgram

# Tables by number. A column is a width in bytes, a heap (s, g, b), a table, or a coded index.
_TABLES = {
    "Module": "2 s g g g",
    "TypeRef": "ResolutionScope s s",
    "TypeDef": "4 s s TypeDefOrRef Field MethodDef",
    "FieldPtr": "Field",
    "Field": "2 s b",
    "MethodPtr": "MethodDef",
    "MethodDef": "4 2 2 s b Param",
    "ParamPtr": "Param",
    "Param": "2 2 s",
    "InterfaceImpl": "TypeDef TypeDefOrRef",
    "MemberRef": "MemberRefParent s b",
    "Constant": "2 HasConstant b",
    "CustomAttribute": "HasCustomAttribute CustomAttributeType b",
    "FieldMarshal": "HasFieldMarshal b",
    "DeclSecurity": "2 HasDeclSecurity b",
    "ClassLayout": "2 4 TypeDef",
    "FieldLayout": "4 Field",
    "StandAloneSig": "b",
    "EventMap": "TypeDef Event",
    "EventPtr": "Event",
    "Event": "2 s TypeDefOrRef",
    "PropertyMap": "TypeDef Property",
    "PropertyPtr": "Property",
    "Property": "2 s b",
    "MethodSemantics": "2 MethodDef HasSemantics",
    "MethodImpl": "TypeDef MethodDefOrRef MethodDefOrRef",
    "ModuleRef": "s",
    "TypeSpec": "b",
    "ImplMap": "2 MemberForwarded s ModuleRef",
    "FieldRVA": "4 Field",
    "EncLog": "4 4",
    "EncMap": "4",
    "Assembly": "4 2 2 2 2 4 b s s",
    "AssemblyProcessor": "4",
    "AssemblyOS": "4 4 4",
    "AssemblyRef": "2 2 2 2 4 b s s b",
    "AssemblyRefProcessor": "4 AssemblyRef",
    "AssemblyRefOS": "4 4 4 AssemblyRef",
    "File": "4 s b",
    "ExportedType": "4 4 s s Implementation",
    "ManifestResource": "4 4 s Implementation",
    "NestedClass": "TypeDef TypeDef",
    "GenericParam": "2 2 TypeOrMethodDef s",
    "MethodSpec": "MethodDefOrRef b",
    "GenericParamConstraint": "GenericParam TypeDefOrRef",
}
_CODED = {
    "TypeDefOrRef": "TypeDef TypeRef TypeSpec",
    "HasConstant": "Field Param Property",
    "HasCustomAttribute": "MethodDef Field TypeRef TypeDef Param InterfaceImpl MemberRef Module DeclSecurity Property "
    "Event StandAloneSig ModuleRef TypeSpec Assembly AssemblyRef File ExportedType ManifestResource GenericParam "
    "GenericParamConstraint MethodSpec",
    "HasFieldMarshal": "Field Param",
    "HasDeclSecurity": "TypeDef MethodDef Assembly",
    "MemberRefParent": "TypeDef TypeRef ModuleRef MethodDef TypeSpec",
    "HasSemantics": "Event Property",
    "MethodDefOrRef": "MethodDef MemberRef",
    "MemberForwarded": "Field MethodDef",
    "Implementation": "File AssemblyRef ExportedType",
    "CustomAttributeType": "- - MethodDef MemberRef -",
    "ResolutionScope": "Module ModuleRef AssemblyRef TypeRef",
    "TypeOrMethodDef": "TypeDef MethodDef",
}
# A protector may wipe the signature in memory, and leave the version.
METADATA_ROOT = re.compile(rb"(?s)BSJB|.{12}\x0c\0\0\0v[124]\.")
_MARKS_OF_EDITING = (b"#-", b"#Schema")
_EXTRA_DATA = 0x40
_LONGEST = 4096


class Metadata:
    """`tables[name][row - 1]` holds a row's columns as they are stored."""

    def __init__(self, root: memoryview) -> None:
        if not METADATA_ROOT.match(root):
            raise UnreadableProgram("damaged: its .NET metadata has no signature")
        position = 18 + struct.unpack_from("<I", root, 12)[0]
        (count,), position = struct.unpack_from("<H", root, position), position + 2
        listed = []
        for _ in range(count):
            offset, size = struct.unpack_from("<II", root, position)
            name = bytes(root[position + 8 : position + 40]).partition(b"\0")[0]
            listed.append((name, root[offset : offset + size]))
            position += 8 + (len(name) + 4 & ~3)
        # Of streams with one name the runtime takes the last, but the first where the metadata is marked editable.
        editable = any(name in _MARKS_OF_EDITING for name, _ in listed)
        streams = dict(listed[::-1] if editable else listed)
        self._names, self._blobs, self._literals = (
            bytes(streams.get(name, b"")) for name in (b"#Strings", b"#Blob", b"#US")
        )
        self.tables = _read_tables(streams.get(b"#~") or streams.get(b"#-") or memoryview(b""))
        self.name = cache(self._name)

    def _name(self, offset: int) -> str:
        end = self._names.find(0, offset, offset + _LONGEST)
        return self._names[offset : end if end >= 0 else offset + _LONGEST].decode(errors="replace")

    def method_owners(self) -> NDArray[np.int64]:
        """For each method, the row of its type, or 0."""
        owners = np.zeros(len(self.tables["MethodDef"]), np.int64)
        pointers = self.tables["MethodPtr"][:, 0]
        order = pointers if len(pointers) else np.arange(len(owners)) + 1
        types = np.searchsorted(self.tables["TypeDef"][:, 5], np.arange(len(order)) + 1, "right")
        valid = (order > 0) & (order <= len(owners))
        owners[order[valid] - 1] = types[valid]
        return owners

    def blob(self, offset: int) -> bytes:
        return _sized(self._blobs, offset)

    def literal(self, offset: int) -> str:
        content = _sized(self._literals, offset)
        return content[: len(content) & ~1].decode("utf-16-le", errors="replace")


def compressed_number(data: bytes, position: int) -> tuple[int, int]:
    """A number of one, two or four bytes, and the position after it."""
    first = data[position] if position < len(data) else 0
    size, mask = (1, 0x7F) if first < 0x80 else (2, 0x3FFF) if first < 0xC0 else (4, 0x1FFFFFFF)
    return int.from_bytes(data[position : position + size], "big") & mask, position + size


def _sized(heap: bytes, offset: int) -> bytes:
    size, start = compressed_number(heap, offset)
    return heap[start : start + min(size, _LONGEST)]


def _read_tables(stream: memoryview) -> dict[str, NDArray[np.int64]]:
    heaps, present = struct.unpack_from("<6xBxQ", stream)
    stored = iter(struct.unpack_from(f"<{present.bit_count()}I", stream, 24))
    counts = {name: next(stored) if present >> number & 1 else 0 for number, name in enumerate(_TABLES)}
    widths = {"2": 2, "4": 4} | {heap: 4 if heaps >> bit & 1 else 2 for bit, heap in enumerate("sgb")}
    for kind, names in ({name: name for name in _TABLES} | _CODED).items():
        tag_bits = (len(names.split()) - 1).bit_length()
        widths[kind] = 4 if max(counts.get(name, 0) for name in names.split()) >= 1 << 16 - tag_bits else 2

    tables, position = {}, 24 + 4 * present.bit_count() + (4 if heaps & _EXTRA_DATA else 0)
    for name, columns in _TABLES.items():
        row = np.dtype([("", f"<u{widths[column]}") for column in columns.split()])
        if position + counts[name] * row.itemsize > len(stream):
            raise UnreadableProgram(f"damaged: its .NET table {name} runs past the end")
        rows = np.frombuffer(stream, row, counts[name], position)
        tables[name] = np.column_stack([rows[column] for column in row.names or ()]).astype(np.int64)
        position += rows.nbytes
    return tables
