"""The marshal format of .pyc files (CPython's marshal.c). The interpreter's own reader is unsafe on hostile bytes."""

from __future__ import annotations

import struct

from kinsift.programs.bytecode.python.code import LOCALS_PLUS, Code, dialect, in_order
from kinsift.programs.program import UnreadableProgram, check_limit

MAX_DEPTH = 200
_REMEMBERED = 0x80
_LONGEST_NUMBER = 5  # digits of 15 bits that are read: more than a constant's 64 bits
_SKIPPED = {"N": 0, "F": 0, "T": 0, "S": 0, ".": 0, "g": 8, "y": 16}  # singletons, floats and complex numbers
_END = object()


def read_value(data: bytes) -> object:
    """Any marshalled value, from behind a .pyc header."""
    try:
        return _Unmarshaller(data, int.from_bytes(data[:2], "little")).value(0)
    except IndexError as error:
        raise UnreadableProgram("damaged: its Python bytecode refers to a value that it lacks") from error


def read_pyc(data: bytes) -> Code:
    code = read_value(data)
    if isinstance(code, tuple) and code:  # py2exe lists its own start-up code, and then the app's script
        code = code[-1]
    if not isinstance(code, Code):
        raise UnreadableProgram("damaged: its Python bytecode holds no code")
    return code


class _Unmarshaller:
    """Every collection becomes a tuple, and values that are no feature become None."""

    def __init__(self, data: bytes, magic: int) -> None:
        self.data, self.magic, self.dialect = data, in_order(magic), dialect(magic)
        self.position = self.dialect.header_size
        self.remembered: list[object] = []
        self.interned: list[str] = []  # by which Python 2 repeats a text
        self.repeated = 0

    def take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if size < 0 or self.position > len(self.data):
            raise UnreadableProgram("cut short or damaged: its Python bytecode ends early")
        return self.data[start : self.position]

    def number(self, size: int = 4) -> int:
        return int.from_bytes(self.take(size), "little", signed=size > 1)

    def value(self, depth: int) -> object:
        check_limit(depth, MAX_DEPTH, "levels of Python constants")
        tag = self.number(1)
        if tag < _REMEMBERED:
            return self._content(chr(tag), depth + 1)
        index = len(self.remembered)
        self.remembered.append(None)
        self.remembered[index] = content = self._content(chr(tag - _REMEMBERED), depth + 1)
        return content

    def _content(self, kind: str, depth: int) -> object:
        if kind == "r":
            return self._reference()
        if kind == "R":
            return self.interned[self.number()]
        if kind in "zZaAut":
            text = self.take(self.number(1 if kind in "zZ" else 4)).decode(errors="replace")
            if kind == "t":
                self.interned.append(text)
            return text
        if kind in ")([<>:":
            count = 3 if kind == ":" else self.number(1 if kind == ")" else 4)
            return tuple([self.value(depth) for _ in range(count)])
        if kind == "s":
            return self.take(self.number())
        if kind == "c":
            return self._code(depth)
        if kind in "iI":
            return self.number(4 if kind == "i" else 8)
        if kind == "l":
            return self._long()
        if kind in "{}":
            return tuple(iter(lambda: self.value(depth), _END))
        if kind == "0":
            return _END
        if kind in "fx":  # one or two floats as text
            for _ in range(1 if kind == "f" else 2):
                self.take(self.number(1))
        elif kind in _SKIPPED:
            self.take(_SKIPPED[kind])
        else:
            raise UnreadableProgram("damaged: its Python bytecode holds a value of no known type")
        return None

    def _reference(self) -> object:
        content = self.remembered[self.number()]
        if isinstance(content, tuple | bytes):  # whoever reads them pays for each repeat
            self.repeated += len(content)
            check_limit(self.repeated, 16 * len(self.data), "repeated Python constants")
        return content

    def _long(self) -> int | None:
        count = self.number()
        digits = self.take(2 * abs(count))
        if abs(count) > _LONGEST_NUMBER:
            return None
        size = sum(digit << 15 * place for place, (digit,) in enumerate(struct.iter_unpack("<H", digits)))
        return size if count > 0 else -size

    def _code(self, depth: int) -> Code:
        self.take(4 * self.dialect.leading_numbers - 4)
        flags = self.number()
        instructions, constants, names, *others = (self.value(depth) for _ in range(8))
        if isinstance(instructions, str):  # Python 2 may intern them, if they are the same as some text
            instructions = instructions.encode()
        # Variables, file, name and qualified name; or, before 3.11, three lists of variables, file and name.
        modern = self.magic >= LOCALS_PLUS
        name = others[3] if modern else others[4]
        self.number()  # the first line, then the tables of lines and of exceptions
        for _ in range(2 if modern else 1):
            self.value(depth)
        if not (isinstance(instructions, bytes) and isinstance(constants, tuple) and isinstance(names, tuple)):
            raise UnreadableProgram("damaged: its Python bytecode holds a malformed function")
        return Code(self.magic, _as_name(name), flags, instructions, constants, tuple(map(_as_name, names)))


def _as_name(value: object) -> str:
    """Python 2's names may be bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value if isinstance(value, str) else ""
