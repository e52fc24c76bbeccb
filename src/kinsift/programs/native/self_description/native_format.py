"""The encoding of the tables in a .NET NativeAOT program (`Internal.NativeFormat` and its metadata records)."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

_NAMESPACE_DEFINITION, _NAMESPACE_REFERENCE, _SCOPE_DEFINITION, _SCOPE_REFERENCE = 0x2F, 0x30, 0x38, 0x39
_TYPE_DEFINITION, _TYPE_INSTANTIATION, _TYPE_REFERENCE, _TYPE_SPECIFICATION = 0x3A, 0x3C, 0x3D, 0x3E
# Each of these records begins with the handle of what it lies in, or is made from.
_NESTED = (_NAMESPACE_DEFINITION, _NAMESPACE_REFERENCE, _TYPE_INSTANTIATION, _TYPE_REFERENCE, _TYPE_SPECIFICATION)
_DEEPEST_NESTING = 64
_LONGEST_NAME = 256


class Cursor:
    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data, self.position = data, position

    def fixed(self, size: int, *, signed: bool = False) -> int:
        self.position += size
        return int.from_bytes(self.data[self.position - size : self.position], "little", signed=signed)

    def number(self, *, signed: bool = False) -> int:
        """As many further bytes follow as the first one has low bits set."""
        first = self.data[self.position]
        size = (~first & first + 1).bit_length()
        if size > 4:
            self.position += 1
            return self.fixed(4, signed=signed)
        return self.fixed(size, signed=signed) >> size


def table_entries(data: bytes) -> Iterator[Cursor]:
    """Those of a hash table. Its buckets list a byte of the hash and the distance to the entry."""
    buckets, width = 1 << (data[0] >> 2), 1 << (data[0] & 3)
    first, last = (1 + Cursor(data, 1 + width * bucket).fixed(width) for bucket in (0, buckets))
    cursor = Cursor(data, first)
    while cursor.position < last:
        cursor.position += 1
        yield Cursor(data, cursor.position + cursor.number(signed=True))


class Metadata:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.assembly_of = cache(self._assembly_of)

    def _assembly_of(self, token: int) -> str:
        """The name of the assembly that defines a type, or "". A token's kind has 8 bits, or 7 from .NET 10 on."""
        bits = 8 if _TYPE_DEFINITION <= token >> 24 <= _TYPE_SPECIFICATION else 7
        kind, offset = token >> 32 - bits, token & (1 << 32 - bits) - 1
        for _ in range(_DEEPEST_NESTING):
            record = Cursor(self._data, offset)
            if kind in (_SCOPE_DEFINITION, _SCOPE_REFERENCE):
                _flags, name = record.number(), record.number()
                return self._text(name)
            if kind == _TYPE_DEFINITION:
                _flags, _base, namespace, _name, _size, _packing, enclosing = (record.number() for _ in range(7))
                kind, offset = (_NAMESPACE_DEFINITION, namespace) if namespace else (_TYPE_DEFINITION, enclosing)
            elif kind in _NESTED:
                offset, kind = divmod(record.number(), 1 << bits)
            else:
                break
        return ""

    def _text(self, offset: int) -> str:
        cursor = Cursor(self._data, offset)
        size = min(cursor.number(), _LONGEST_NAME)
        return self._data[cursor.position : cursor.position + size].decode(errors="replace")
