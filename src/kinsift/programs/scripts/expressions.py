"""Reading the longest constant expression at a place, by precedence climbing.

Only literals, variables that hold constants and the pure operations of the language's table count. No loop, branch
or statement is ever followed.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from kinsift.programs.program import UnreadableProgram
from kinsift.programs.scripts import operations as op
from kinsift.programs.scripts.limits import Budget
from kinsift.programs.scripts.outline import Function, Outline
from kinsift.programs.scripts.string_tables import StringTable
from kinsift.programs.scripts.tokens import LIST_COMMA, PATTERN, TEXT, is_name, number_of
from kinsift.programs.scripts.variables import Formula, Scope, Variable

Read = tuple[Any, int] | None  # a value, and the place after it
TIGHTEST = 10
_DEEPEST = 60
_CLOSERS = {"(": ")", "[": "]"}
_BACKWARDS = ["::", "-", "1", "]"]


class Path(NamedTuple):
    """The last two names on the way to one of the language's functions, such as `zlib.decompress`."""

    owner: str
    name: str


class Expressions:
    def __init__(self, outline: Outline, budget: Budget) -> None:
        self.tokens, self.language, self._functions = outline.tokens, outline.language, outline.functions
        self._children, self._partners = outline.children, outline.partners
        self._budget, self._depth = budget, 0
        self.continuations = self.language.members | {"(", "["}
        self.variables_read: list[Variable] = []

    def read(self, place: int, scope: Scope, least_precedence: int = 0) -> Read:
        """It stops before an operator whose right side is not constant."""
        if (found := self._operand(place, scope)) is None:
            return None
        tokens, operators = self.tokens, self.language.operators
        value, place = found
        while (operator := operators.get(tokens[place])) and operator.precedence >= least_precedence:
            sign, operands, end = tokens[place], [value], place
            is_run = sign == LIST_COMMA or (sign == self.language.joiner and isinstance(value, str))
            while right := self._whole(end + 1, scope, operator.precedence + 1):
                operands.append(right[0])
                end = right[1]
                if not is_run or tokens[end] != sign:
                    break
            if len(operands) == 1:
                break
            if is_run and sign != LIST_COMMA:
                result = self._applied(op.join, operands)
            else:
                result = self._applied(operator.operation, *operands)
            if result is None:
                break
            value, place = result, end
        return value, place

    def _whole(self, place: int, scope: Scope, least_precedence: int = 0) -> Read:
        """An expression that nothing after it is part of."""
        found = self.read(self._after_line_ends(place), scope, least_precedence)
        if found is None or self.tokens[found[1]] in self.continuations:
            return None
        operator = self.language.operators.get(self.tokens[found[1]])
        return None if operator and operator.precedence >= least_precedence else found

    def _after_line_ends(self, place: int) -> int:
        while self.tokens[place] == "\n":
            place += 1
        return place

    def _operand(self, place: int, scope: Scope) -> Read:
        self._budget.steps_left -= 1
        if self._depth > _DEEPEST or self._budget.steps_left < 0:
            return None
        self._depth += 1
        found = self._primary(place, scope)
        while found and self.tokens[found[1]] in self.continuations and (further := self._continued(*found, scope)):
            found = further
        self._depth -= 1
        return found

    def _primary(self, place: int, scope: Scope) -> Read:
        token, language = self.tokens[place], self.language
        if token[0] == TEXT:
            return token[1:], place + 1
        if token[0].isdecimal() or token.startswith("&h"):
            return _found(number_of(token), place + 1)
        if function := self._functions.get(place):
            return (Formula(function, scope), function.end) if function.result else None
        if token in _CLOSERS:
            if place not in self._partners:
                return None
            items = self._items(place, scope)
            return (items[0][0], items[1]) if items and token == "(" and len(items[0]) == 1 else items
        if token == "{":
            return self._record(place, scope)
        if token in language.prefixes and self.tokens[place + 1] not in language.members:
            operand = self._whole(place + 1, scope, TIGHTEST)
            return operand and _found(self._applied(language.prefixes[token], operand[0]), operand[1])
        if variable := scope.find(token):
            self.variables_read.append(variable)
            return _found(variable.value, place + 1)
        if token[0] == PATTERN:
            source, _, flags = token[1:].rpartition("/")
            return op.Pattern(source, flags), place + 1
        if token == "new":
            return self._primary(place + 1, scope) if self.tokens[place + 1] in language.functions else None
        return (Path("", token), place + 1) if token in language.functions or token in language.owners else None

    def _items(self, opening: int, scope: Scope) -> Read:
        tokens, closer = self.tokens, _CLOSERS[self.tokens[opening]]
        items, place = [], self._after_line_ends(opening + 1)
        while tokens[place] != closer:
            if (found := self._whole(place, scope)) is None:
                return None
            items.append(found[0])
            place = self._after_line_ends(found[1])
            if tokens[place] == ",":
                place = self._after_line_ends(place + 1)
            elif tokens[place] != closer:
                return None
        return items, place + 1

    def _record(self, opening: int, scope: Scope) -> Read:
        tokens, record, place = self.tokens, {}, opening + 1
        while tokens[place] != "}":
            if tokens[place + 1] != ":" or (found := self._whole(place + 2, scope)) is None:
                return None
            record[tokens[place].removeprefix(TEXT)] = found[0]
            place = found[1] + (tokens[found[1]] == ",")
        return record, place + 1

    def _continued(self, value: Any, place: int, scope: Scope) -> Read:
        """The value's member, item or call."""
        tokens = self.tokens
        if tokens[place] == "(":
            arguments = self._items(place, scope) if isinstance(value, Formula | Path | StringTable | list) else None
            return arguments and _found(self._called(value, arguments[0]), arguments[1])
        if tokens[place + 1 : place + 5] == _BACKWARDS:
            return _found(self._applied(op.reverse, value), place + 5)
        if (found := self.key(place, scope)) is None:
            return None
        key, end = found
        if isinstance(value, dict) or not isinstance(key, str):
            return _found(self._applied(op.item, value, key) if type(value) in (str, list, dict) else None, end)
        key = key.lower() if self.language.ignores_case else key
        if isinstance(value, Path):
            return Path(value.name, key), end
        if key == "length" and isinstance(value, str | list):
            return len(value), end
        end += 2 * (tokens[end : end + 2] == [".", "invoke"])
        if tokens[end] == "(" and key in self.language.functions and (arguments := self._items(end, scope)):
            return _found(self._applied(self.language.functions[key], value, *arguments[0]), arguments[1])
        return None

    def key(self, place: int, scope: Scope) -> Read:
        """Of `.name` or `[expression]`."""
        following = self.tokens[place + 1]
        if self.tokens[place] == "[":
            found = self._whole(place + 1, scope)
            return (found[0], found[1] + 1) if found and self.tokens[found[1]] == "]" else None
        if following == "(" or following[0] == TEXT:
            return self._primary(place + 1, scope)
        return (following, place + 2) if is_name(following) else None

    def _called(self, callee: Any, arguments: list[Any]) -> Any:
        if isinstance(callee, Formula):
            return self._put_in(callee, arguments)
        if isinstance(callee, list):
            return self._applied(op.item, callee, *arguments)
        if isinstance(callee, StringTable):
            return self._applied(callee.entry, *arguments)
        if callee.name == "__import__" and arguments and isinstance(arguments[0], str):
            return Path("", arguments[0])
        functions = self.language.functions
        operation = functions.get(f"{callee.owner}.{callee.name}") or functions.get(callee.name)
        return operation and self._applied(operation, *arguments)

    def _put_in(self, formula: Formula, arguments: list[Any]) -> Any:
        scope = Scope(formula.scope)
        for name in formula.function.parameters:
            scope[name] = Variable(name)
        for name, argument in zip(formula.function.parameters, arguments, strict=False):
            scope[name].held = argument
        self._declare_locals(formula.function, scope)
        found = self._whole(formula.function.result, scope)
        return found[0] if found and self.tokens[found[1]] in ";}\n,)" else None

    def _declare_locals(self, function: Function, scope: Scope) -> None:
        for child in self._children.get(function.start, ()):
            scope[child.name] = Variable(child.name, Formula(child, scope) if child.result else None)
        place = function.body
        while place < function.result:
            if self.tokens[place : place + 2] == ["=", "{"] and (record := self._record(place + 1, scope)):
                scope[self.tokens[place - 1]] = Variable(self.tokens[place - 1], record[0])
            place = max(self._partners.get(place, 0), place) + 1

    def _applied(self, operation: op.Operation, *operands: Any) -> Any:
        try:
            result = operation(*operands)
        except UnreadableProgram:  # past a limit, which is a `ValueError` too
            raise
        except op.NOT_FOLDED:
            return None
        if operation is not op.item:
            self._budget.spend_bytes(max(op.size_of(result), op.size_of(operands[0]) if operands else 0))
        return result


def _found(value: Any, end: int) -> Read:
    return None if value is None else (value, end)
