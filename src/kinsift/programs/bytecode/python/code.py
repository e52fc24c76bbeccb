"""A Python code object of version 2.5 or later, and the little that is decoded of its instructions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple


class Opcodes(NamedTuple):
    """The instructions that tell what a name is. Their argument is an index into the code's names."""

    store_name: int
    store_global: int
    store_attr: int
    import_name: int
    import_from: int
    extended_arg: int


class Dialect(NamedTuple):
    first_magic: int
    header_size: int
    leading_numbers: int  # of a marshalled code object, whose last is its flags
    opcodes: Opcodes | None


WORDCODE, LOCALS_PLUS, DOCSTRING_FLAG = 3370, 3450, 3600  # the magic numbers that brought these changes
_CLASSIC = Opcodes(90, 97, 95, 108, 109, 144)
_DIALECTS = (
    Dialect(0, 8, 4, Opcodes(90, 97, 95, 107, 108, 143)),  # 2.5
    Dialect(2171, 8, 4, _CLASSIC._replace(extended_arg=145)),  # 2.7
    Dialect(3000, 8, 5, _CLASSIC._replace(extended_arg=143)),  # 3.0
    Dialect(3160, 8, 5, _CLASSIC),  # 3.2
    Dialect(3210, 12, 5, _CLASSIC),  # 3.3
    Dialect(3392, 16, 5, _CLASSIC),  # 3.7
    Dialect(3410, 16, 6, _CLASSIC),  # 3.8
    Dialect(3450, 16, 5, _CLASSIC),  # 3.11
    Dialect(3550, 16, 5, Opcodes(114, 113, 108, 75, 74, 71)),  # 3.13
    Dialect(3600, 16, 5, Opcodes(116, 115, 110, 73, 72, 69)),  # 3.14
    Dialect(3650, 16, 5, None),  # every later version numbers its opcodes anew, and is read without them
)
_PYTHON_2 = 60_000
_FIRST_WITH_ARGUMENT = 90  # before wordcode


def in_order(magic: int) -> int:
    """Python 2's magic numbers are the larger ones. This puts them before Python 3's."""
    return magic - _PYTHON_2 if magic >= _PYTHON_2 else magic


def dialect(magic: int) -> Dialect:
    return next(each for each in reversed(_DIALECTS) if each.first_magic <= in_order(magic))


@dataclass(frozen=True, eq=False)
class Code:
    magic: int  # as `in_order` gives it
    name: str
    flags: int
    instructions: bytes
    constants: tuple[object, ...]
    names: tuple[str, ...]

    def stored_and_imported(self) -> tuple[set[str], set[str], set[str]]:
        """The names that it assigns, the modules that it imports, and the names that it takes from modules."""
        stored: set[str] = set()
        modules: set[str] = set()
        taken: set[str] = set()
        opcodes = dialect(self.magic).opcodes
        if opcodes is None:
            return stored, modules, taken
        kinds = dict.fromkeys((opcodes.store_name, opcodes.store_global, opcodes.store_attr), stored)
        kinds |= {opcodes.import_name: modules, opcodes.import_from: taken}
        wordcode, high = self.magic >= WORDCODE, 0
        steps = zip(self.instructions[::2], self.instructions[1::2], strict=False) if wordcode else self._old_steps()
        for opcode, argument in steps:
            if opcode in kinds and high | argument < len(self.names):
                kinds[opcode].add(self.names[high | argument])
            high = (high | argument) % 65536 << (8 if wordcode else 16) if opcode == opcodes.extended_arg else 0
        return stored, modules, taken

    def _old_steps(self) -> Iterator[tuple[int, int]]:
        position = 0
        while position < len(self.instructions):
            opcode = self.instructions[position]
            size = 3 if opcode >= _FIRST_WITH_ARGUMENT else 1
            yield opcode, int.from_bytes(self.instructions[position + 1 : position + size], "little")
            position += size
