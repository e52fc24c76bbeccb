"""What the reader must know of a language."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kinsift.programs.scripts.escapes import verbatim
from kinsift.programs.scripts.operations import Operation


class Quote(NamedTuple):
    """A form of literal. A pattern that has begun to match must not fail far on, or lexing takes quadratic time."""

    pattern: str  # with a group `body`, and for a here-document `rest`: the code after its opening, on that line
    unescape: Callable[[str], str] = verbatim
    inserts: str = ""  # a pattern of the code within the body, in a group, or else of an escape to pass over
    is_regex: bool = False  # then its flags may stand in a group `flags`


class Operator(NamedTuple):
    precedence: int
    operation: Operation


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True, eq=False)
class Language:
    """Patterns are regular expressions. If the language ignores case, its words are written here in lower case."""

    name: str
    keywords: frozenset[str]
    comments: str = ""  # and whatever else is passed over
    quotes: tuple[Quote, ...] = ()
    names: str = r"[^\W\d]\w*+"
    ignores_case: bool = False
    line_ends_statement: bool = False
    has_sigils: bool = False  # whether every variable begins with $, @ or %
    is_commands: bool = False  # whether a statement is a command and its words
    joiner: str = "+"  # the operator that concatenates
    members: frozenset[str] = words(".")
    declarers: frozenset[str] = frozenset()  # of variables
    function_words: frozenset[str] = frozenset()
    function_ends: frozenset[str] = frozenset()  # where braces do not enclose a function
    evaluators: frozenset[str] = frozenset()  # they take text as code
    operators: Mapping[str, Operator] = field(default_factory=dict)
    prefixes: Mapping[str, Operation] = field(default_factory=dict)
    functions: Mapping[str, Operation] = field(default_factory=dict)  # and methods, as "name" or "owner.name"
    owners: frozenset[str] = frozenset()  # the modules and types that hold such functions
    presets: Mapping[str, str] = field(default_factory=dict)  # the same on every machine, so letters are cut from them
