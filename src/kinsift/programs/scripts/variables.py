"""Variables, as far as folding follows them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kinsift.programs.scripts.outline import Function


class Span(NamedTuple):
    """The tokens that give a variable a constant."""

    start: int
    end: int


@dataclass(eq=False, slots=True)
class Variable:
    name: str
    held: Any = None  # its constant, or None
    appended: list[str] = field(default_factory=list)  # joined only when read: a script may append a million pieces
    assignments: int = 0
    spans: list[Span] = field(default_factory=list)
    used_spans: int = 0  # how many of the first spans went into a fold
    lost_spans: list[Span] = field(default_factory=list)  # of constants that were replaced before any use
    references: list[int] = field(default_factory=list)  # the places where its name is left
    is_used: bool = False
    is_spent: bool = False  # whether its present value went into another
    is_function: bool = False

    @property
    def value(self) -> Any:
        if self.appended:
            self.held, self.appended = "".join([self.held, *self.appended]), []
        return self.held

    def forget(self) -> None:
        self.held, self.appended, self.is_spent = None, [], False


class Scope(dict[str, Variable]):
    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent

    def find(self, name: str) -> Variable | None:
        scope: Scope | None = self
        while scope is not None and name not in scope:
            scope = scope.parent
        return None if scope is None else scope[name]


class Formula(NamedTuple):
    """A function that only returns an expression. A call with constants is that expression with them put in."""

    function: Function
    scope: Scope
