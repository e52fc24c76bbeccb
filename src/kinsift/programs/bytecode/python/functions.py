"""A Python module's functions, each reduced to what every version of the compiler agrees on.

Instructions are renumbered, split, copied and reordered in every release. The names and constants that a function
uses stay the same, so they stand for its code.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from kinsift.programs.bytecode.python.code import DOCSTRING_FLAG, Code
from kinsift.programs.literals import LONGEST

_IS_FUNCTION, _HAS_DOCSTRING = 0x1, 0x4000000
# Some versions inline these, and others make functions of them.
_INLINED = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>", "__annotate__", "<generic parameters of ")
_ADDED_BY_COMPILER = {"", "AssertionError", "__annotate__", "__annotate_func__", "__annotations__", "__classcell__"}
_ADDED_BY_COMPILER |= {"__classdict__", "__classdictcell__", "__conditional_annotations__", "__doc__", "__module__"}
_ADDED_BY_COMPILER |= {"__firstlineno__", "__name__", "__qualname__", "__static_attributes__", "__locals__"}
_NUMBERS = range(256, 2**63)  # 3.14 keeps smaller ones inside its instructions
_FORMAT_FIELD = re.compile(r"%[-\d.]{0,8}[sra]")  # at which 3.11 and later cut a string
_PRINTABLE = re.compile(rb"[\t\n\r -~]+")


@dataclass
class Function:
    scopes: tuple[str, ...]  # the classes and functions around it
    name: str
    names: set[str] = field(default_factory=set)
    numbers: set[int] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)


class Module:
    def __init__(self, code: Code) -> None:
        self.functions: list[Function] = []
        self.stored: set[str] = set()
        self.imported_modules: set[str] = set()
        self.imported_names: set[str] = set()
        self.code_size = self.longest_literal = 0
        self._seen: set[int] = set()
        self._add_function(code, ())

    @property
    def size(self) -> int:
        return sum(len(each.names) + len(each.numbers) + len(each.strings) for each in self.functions)

    def _add_function(self, code: Code, scopes: tuple[str, ...]) -> None:
        function = Function(scopes, code.name)
        inner_scopes = (*scopes, code.name) if self.functions else ()
        self.functions.append(function)
        self._add_code(code, function, inner_scopes)

    def _add_code(self, code: Code, function: Function, scopes: tuple[str, ...]) -> None:
        stored, modules, taken = code.stored_and_imported()
        self.stored |= stored
        self.imported_modules |= modules
        self.imported_names |= taken
        self.code_size += len(code.instructions)
        function.names |= set(code.names) - _ADDED_BY_COMPILER
        constants = list(self._flatten(_written_constants(code)))
        children = [each for each in constants if isinstance(each, Code)]
        # Before 3.11, a function's qualified name is a constant beside it.
        labels = {child.name for child in children}
        for constant in constants:
            if isinstance(constant, int) and abs(constant) in _NUMBERS:
                function.numbers.add(abs(constant))  # before 3.7, a negative number leaves its positive behind
            elif isinstance(constant, str | bytes):
                self.longest_literal = max(self.longest_literal, len(constant))
                text = _text(constant[: 4 * LONGEST])
                if text.rpartition(".")[2] not in labels and text not in taken:
                    function.strings.update(filter(None, _FORMAT_FIELD.split(text)))
        for child in children:
            if child.name.startswith(_INLINED):
                self._add_code(child, function, scopes)
            else:
                self._add_function(child, scopes)

    def _flatten(self, constants: tuple[object, ...]) -> Iterator[object]:
        """Each tuple once for a code object, and each code object once for the module, however often referred to."""
        pending, opened = list(constants[::-1]), set()
        while pending:
            constant = pending.pop()
            if isinstance(constant, tuple):
                if id(constant) not in opened:
                    opened.add(id(constant))
                    pending += constant[::-1]
            elif not isinstance(constant, Code):
                yield constant
            elif id(constant) not in self._seen:
                self._seen.add(id(constant))
                yield constant


def _written_constants(code: Code) -> tuple[object, ...]:
    """Without the docstring, which -OO removes, and without what the compiler notes of a class."""
    constants = list(code.constants)
    if code.flags & _IS_FUNCTION:
        first_is_docstring = code.flags & _HAS_DOCSTRING if code.magic >= DOCSTRING_FLAG else code.name[:1] != "<"
        return tuple(constants[1:] if first_is_docstring else constants)
    if "__qualname__" in code.names:
        constants = constants[1:]
    if "__firstlineno__" in code.names and constants and isinstance(constants[0], int):
        constants = constants[1:]
    if "__static_attributes__" in code.names:
        attributes = _names_in_methods(code)
        constants = [each for each in constants if not (isinstance(each, tuple) and _only_names(each, attributes))]
    if "__doc__" in code.names and constants and isinstance(constants[0], str):
        constants = constants[1:]
    return tuple(constants)


def _names_in_methods(code: Code) -> set[str]:
    """Also as the source spells the private ones, which the compiler prefixes with the class's name."""
    methods = (each for each in code.constants if isinstance(each, Code))
    names = {name for method in methods for name in method.names}
    return names | {name.removeprefix(f"_{code.name.lstrip('_')}") for name in names}


def _only_names(constants: tuple[object, ...], names: set[str]) -> bool:
    return all(isinstance(each, str) and each in names for each in constants)


def _text(literal: str | bytes) -> str:
    if isinstance(literal, str):
        return literal
    return literal.decode() if _PRINTABLE.fullmatch(literal) else ""
