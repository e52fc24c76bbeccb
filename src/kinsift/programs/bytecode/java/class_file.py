"""One class file (The Java Virtual Machine Specification, chapter 4)."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from kinsift.programs.program import UnreadableProgram

_UTF8, _INTEGER, _LONG, _DOUBLE, _STRING, _METHOD, _INTERFACE_METHOD, _HANDLE, _CALL_SITE = (
    1,
    3,
    5,
    6,
    8,
    10,
    11,
    15,
    18,
)
_ENTRY_SIZES = {3: 5, 4: 5, 5: 9, 6: 9, 7: 3, 8: 3, 9: 5, 10: 5, 11: 5, 12: 5, 15: 4, 16: 3, 17: 5, 18: 5, 19: 3, 20: 3}
_LONGEST_TEXT = 4096
_MOST_ARGUMENTS = 16  # that are read of a dynamic call site
_CONCATENATED = str.maketrans("\2", "\1")


class Method(NamedTuple):
    name: str
    descriptor: str
    code: bytes


class Operand(NamedTuple):
    """What an instruction's entry in the constant pool stands for."""

    callee: tuple[str, str] | None = None  # a class, and a method's name with its descriptor
    strings: tuple[str, ...] = ()
    number: int = 0


class ClassFile:
    def __init__(self, data: bytes) -> None:
        if not data.startswith(b"\xca\xfe\xba\xbe"):
            raise UnreadableProgram("damaged: not a Java class")
        self._data = data
        self._position = self._read_pool()
        _, this, parent, interfaces = struct.unpack_from(">4H", data, self._position)
        self._position += 8 + 2 * interfaces
        self.name = self._indirect_text(this)
        self.parent = self._indirect_text(parent) if parent else ""
        list(self._members())  # the fields
        self.methods = [
            Method(self._text(name), self._text(descriptor), self._code(attributes["Code"]))
            for name, descriptor, attributes in self._members()
            if "Code" in attributes
        ]
        self._bootstraps = self._read_bootstraps(self._attributes().get("BootstrapMethods"))

    def _read_pool(self) -> int:
        data, position, count = self._data, 10, self._short(8)
        self._entries = entries = [0]
        while len(entries) < count:
            tag = data[position]
            entries += (position, 0) if tag in (_LONG, _DOUBLE) else (position,)
            if tag == _UTF8:
                position += 3 + (data[position + 1] << 8 | data[position + 2])
            elif tag in _ENTRY_SIZES:
                position += _ENTRY_SIZES[tag]
            else:
                raise UnreadableProgram("damaged: a Java class holds a constant of no known type")
        return position

    def _short(self, position: int) -> int:
        return self._data[position] << 8 | self._data[position + 1]

    def _next_short(self) -> int:
        self._position += 2
        return self._short(self._position - 2)

    def _members(self) -> Iterator[tuple[int, int, dict[str, int]]]:
        for _ in range(self._next_short()):
            _, name, descriptor = self._next_short(), self._next_short(), self._next_short()
            yield name, descriptor, self._attributes()

    def _attributes(self) -> dict[str, int]:
        """Where the content of each begins."""
        found = {}
        for _ in range(self._next_short()):
            name, size = struct.unpack_from(">HI", self._data, self._position)
            found[self._text(name)] = self._position + 6
            self._position += 6 + size
        return found

    def _code(self, attribute: int) -> bytes:
        (size,) = struct.unpack_from(">I", self._data, attribute + 4)
        if attribute + 8 + size > self._position:
            raise UnreadableProgram("cut short or damaged: a method's code runs past the end")
        return self._data[attribute + 8 : attribute + 8 + size]

    def _read_bootstraps(self, position: int | None) -> list[tuple[int, ...]]:
        """The arguments of each dynamic call site."""
        if position is None:
            return []
        sites, position = [], position + 2
        for _ in range(self._short(position - 2)):
            count = self._short(position + 2)
            sites.append(struct.unpack_from(f">{min(count, _MOST_ARGUMENTS)}H", self._data, position + 4))
            position += 4 + 2 * count
        return sites

    def _text(self, index: int) -> str:
        start = self._entries[index] + 3
        return self._data[start : start + min(self._short(start - 2), _LONGEST_TEXT)].decode(errors="replace")

    def _indirect_text(self, index: int) -> str:
        return self._text(self._short(self._entries[index] + 1))

    def operand(self, index: int) -> Operand:
        """Obfuscators put unsound instructions where they never run, so a wrong index only means nothing."""
        try:
            entry = self._entries[index]
            if self._data[entry] != _CALL_SITE:
                return self._constant(index)
            # A lambda names its body, and a concatenation its text with marks where the values go.
            arguments = list(map(self._constant, self._bootstraps[self._short(entry + 1)]))
        except IndexError:
            return Operand()
        recipes = (text.translate(_CONCATENATED) for argument in arguments for text in argument.strings)
        callee = next((argument.callee for argument in arguments if argument.callee), None)
        return Operand(callee, tuple(part for recipe in recipes for part in recipe.split("\1") if part))

    def _constant(self, index: int) -> Operand:
        entry = self._entries[index]
        if self._data[entry] == _HANDLE:
            entry = self._entries[self._short(entry + 2)]
        tag = self._data[entry]
        if tag in (_METHOD, _INTERFACE_METHOD):
            name_and_type = self._entries[self._short(entry + 3)]
            signature = self._text(self._short(name_and_type + 1)) + self._text(self._short(name_and_type + 3))
            return Operand(callee=(self._indirect_text(self._short(entry + 1)), signature))
        if tag == _STRING:
            return Operand(strings=(self._text(self._short(entry + 1)),))
        if tag in (_INTEGER, _LONG):
            return Operand(number=int.from_bytes(self._data[entry + 1 : entry + _ENTRY_SIZES[tag]], signed=True))
        return Operand()
