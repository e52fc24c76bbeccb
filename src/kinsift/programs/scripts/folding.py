"""One pass over a script that finds its constant expressions, and the variables and functions that serve them."""

from __future__ import annotations

from typing import Any

from kinsift.programs.scripts import operations as op
from kinsift.programs.scripts.expressions import Expressions
from kinsift.programs.scripts.limits import Budget
from kinsift.programs.scripts.outline import Function, Outline
from kinsift.programs.scripts.string_tables import Entries, StringTable, readers_among, rotator_of
from kinsift.programs.scripts.sweeping import Edit, Folds
from kinsift.programs.scripts.tokens import PADDING, TEXT, is_name
from kinsift.programs.scripts.values import tokens_of
from kinsift.programs.scripts.variables import Formula, Scope, Span, Variable

_ASSIGNERS = frozenset(("=", ":="))
_APPENDERS = frozenset(("+=", ".=", "&="))
_STEPPERS = frozenset(("++", "--", "-=", "*=", "/=", "|=", "^="))
_CHANGERS = _ASSIGNERS | _APPENDERS | _STEPPERS
_STATEMENT_STARTS = frozenset((";", "\n", "{", "}", ",", ":", "then", "else", "do", "&&", "||"))
_STATEMENT_ENDS = frozenset((";", "\n", "}", ",", ":"))
_LONGEST_COPIED = 1000  # characters; a longer text stays in its variable
_MOST_SHRINKING = 16  # a text that goes into a far shorter value, such as its length, may still hold something
_LONGEST_FORWARDER = 200  # tokens
_DEEPEST_SCOPE = 100


def find_folds(outline: Outline, budget: Budget) -> Folds:
    folder = _Folder(outline, budget)
    folder.walk_script()
    return folder.folds


class _Folder:
    def __init__(self, outline: Outline, budget: Budget) -> None:
        self.outline, self.tokens, self.language, self.budget = outline, outline.tokens, outline.language, budget
        self.expressions = Expressions(outline, budget)
        self.folds = Folds()
        self.unresolved: dict[str, list[int]] = {}  # where names were met before they were given a value

        tokens, language = self.tokens, self.language
        changes = [place for place, token in enumerate(tokens) if token in _CHANGERS]
        stepped = [at for at in changes if tokens[at] not in _ASSIGNERS or tokens[at - 1] == tokens[at + 1]]
        self.counters = {tokens[at - 1] for at in stepped}  # a number in one of these may change in a loop
        self.counters |= {tokens[at + 1] for at in stepped if tokens[at] in ("++", "--")}
        targets = {tokens[at - 1] for at in changes} | language.presets.keys()
        names = {name for name in targets if (name[0] in "$@" if language.has_sigils else is_name(name))}
        self.names = (names | {each.name for each in outline.functions.values()}) - language.keywords
        self.literals = {
            token for token in set(tokens) if token[0] == TEXT or token[0].isdecimal() or token[:2] == "&h"
        }
        self.after_literals = language.operators.keys() | language.members | {"["}
        self.starters = self.names | self.literals | language.functions.keys() | language.owners
        self.starters |= language.prefixes.keys() | {"(", "[", "new"}

    def walk_script(self) -> None:
        presets = self.language.presets.items()
        scope = Scope()
        scope.update({name: Variable(name, value, assignments=2) for name, value in presets})
        self._walk_scope(0, Span(PADDING, len(self.tokens) - PADDING), scope, 0)
        for variable in self.folds.variables:
            self._note_if_unread(variable)

    def _walk_scope(self, holder: int, span: Span, scope: Scope, depth: int) -> None:
        children = self.outline.children.get(holder, [])
        for function in children:
            if function.name and not self.language.is_commands:
                variable = self._declared(function.name, scope)
                variable.held = Formula(function, scope) if function.result else None
                variable.is_function = True
                variable.spans.append(Span(function.start, function.end))
        skipped = self._read_tables(children, span, scope, depth) if self.language.name == "javascript" else set()
        place = span.start
        for function in children:
            place = self._walk(place, function.start, scope)
            if place <= function.start:
                if function.start not in skipped:
                    self._walk_function(function, scope, depth)
                place = function.end
        self._walk(place, span.end, scope)
        for name in scope.keys() & self.unresolved.keys():
            places = self.unresolved[name]
            while places and places[-1] >= span.start:
                scope[name].references.append(places.pop())

    def _walk_function(self, function: Function, outer: Scope, depth: int) -> None:
        if depth < _DEEPEST_SCOPE:
            scope = Scope(outer)
            for place in range(function.start, function.body):
                if self.tokens[place - 1] == "=" and (default := outer.find(self.tokens[place])):
                    default.references.append(place)
            scope.update({name: Variable(name) for name in function.parameters})
            self._walk_scope(function.start, Span(function.body, function.end), scope, depth + 1)

    def _walk(self, start: int, end: int, scope: Scope) -> int:
        """Returns the place where it stopped, which a folded expression can put past `end`."""
        tokens, starters, members = self.tokens, self.starters, self.language.members
        for place in [place for place in range(start, end) if tokens[place] in starters]:
            if place < start or tokens[place - 1] in members:
                continue
            token, following = tokens[place], tokens[place + 1]
            if token in self.literals:
                if following in self.after_literals:
                    start = self._fold_at(place, scope)
            elif token in self.names:
                start = self._meet_name(place, scope)
            elif token in "([" or token in self.language.prefixes:
                if (following in starters or following in "]\n") and not self._follows_value(place):
                    start = self._fold_at(place, scope)
            else:
                start = self._fold_at(place, scope)
        return max(start, end)

    def _follows_value(self, place: int) -> bool:
        before = self.tokens[place - 1]
        if before in ")]" or before[0] == TEXT or before in self.literals:
            return True
        if self.language.has_sigils and self.tokens[place] not in "[-+":
            return False  # parentheses after a command are an expression
        return is_name(before) and before not in self.language.keywords and before not in self.language.operators

    def _meet_name(self, place: int, scope: Scope) -> int:
        tokens = self.tokens
        name, following = tokens[place], tokens[place + 1]
        if following in _CHANGERS:
            return self._assign(place, scope)
        if tokens[place - 1] in self.language.declarers:
            self._declared(name, scope)
            return place + 1
        variable = scope.find(name)
        if variable is None:
            self.unresolved.setdefault(name, []).append(place)
            return self._fold_at(place, scope) if name in self.language.functions else place + 1
        if variable.held is not None:
            if isinstance(variable.held, dict) and (end := self._store(place, variable, scope)):
                return end
            edits = len(self.folds.edits)
            end = self._fold_at(place, scope)
            if len(self.folds.edits) > edits:
                return end
            if isinstance(variable.held, dict | list) and following != "[":
                variable.forget()  # what has it may change it
        variable.references.append(place)
        return place + 1

    def _fold_at(self, place: int, scope: Scope) -> int:
        tokens, language = self.tokens, self.language
        operator = language.operators.get(tokens[place - 1])
        # Concatenation may be grouped at will, so the literals after `x +` can be joined.
        joins_on = tokens[place - 1] == language.joiner and not tokens[place][0].isdecimal()
        least = 0 if operator is None else operator.precedence + (not joins_on)
        read = self.expressions.variables_read = []
        found = self.expressions.read(place, scope, least)
        if found is None or tokens[found[1]] in _CHANGERS:
            return place + 1
        value, end = found
        if end == place + 1 and not self._stands_for_its_text(place, scope):
            return end
        is_forwarder = isinstance(value, Formula) and self._only_forwards(value.function)
        replacement = [] if is_forwarder else tokens_of(value, self.budget)
        if replacement is None:
            return place + 1
        self._commit(Edit(place, end, replacement), read)
        return end

    def _stands_for_its_text(self, place: int, scope: Scope) -> bool:
        """One that is assigned in several places may hold any of their values, so it counts only where it must."""
        variable = scope.find(self.tokens[place])
        if variable is None or not isinstance(variable.held, str):
            return False
        is_evaluated = not self.language.evaluators.isdisjoint(self.tokens[place - 2 : place + 3])
        return is_evaluated or (variable.assignments == 1 and 0 < len(variable.value) <= _LONGEST_COPIED)

    def _commit(self, edit: Edit, read: list[Variable]) -> None:
        self.folds.edits.append(edit)
        self._mark_used(read, sum(map(len, edit.tokens)))

    def _mark_used(self, read: list[Variable], size: int) -> None:
        """`size` is that of the value that they went into."""
        for variable in read:
            if variable.held is not None:
                variable.is_used, variable.used_spans = True, len(variable.spans)
                variable.is_spent |= size * _MOST_SHRINKING >= op.size_of(variable.held)

    def _only_forwards(self, function: Function) -> bool:
        """Whether it does one thing to its parameters, such as adding them or handing them on."""
        body = self.tokens[function.result : min(function.end, function.result + _LONGEST_FORWARDER)]
        body = body[: body.index(";")] if ";" in body else body
        if "(" in body and self.folds.table_parts:  # there one forwarder calls the next, by a name from the table
            body = body[len(body) - body[::-1].index("(") :]
        names = [token for token in body if is_name(token) or token in self.literals]
        return all(name in function.parameters or name in self.language.keywords for name in names)

    def _declared(self, name: str, scope: Scope) -> Variable:
        if name not in scope:
            scope[name] = Variable(name)
            self.folds.variables.append(scope[name])
        return scope[name]

    def _assign(self, place: int, scope: Scope) -> int:
        tokens, language = self.tokens, self.language
        name, before, sign = tokens[place], tokens[place - 1], tokens[place + 1]
        # A minifier's short names recur in every function, in lists of declarations.
        is_declared = before in language.declarers or (before == "," and len(name) <= 2 and not language.has_sigils)
        variable = (None if is_declared else scope.find(name)) or self._declared(name, scope)
        if isinstance(variable.held, StringTable) and place + 2 in self.outline.functions:
            return place + 2  # the reader's own definition
        is_statement = before in _STATEMENT_STARTS or before in language.declarers
        start = place + 2
        appends = sign in _APPENDERS
        if not appends and tokens[start : start + 2] == [name, language.joiner] and isinstance(variable.held, str):
            appends, start = True, start + 2
        can_hold = isinstance(variable.held, str) if appends else sign in _ASSIGNERS
        found, read = self._statement_value(start, scope) if is_statement and can_hold else (None, [])
        if found is None or not self._holds(variable, found[0], appends):
            # What it held may still go into its new value.
            end = self._fold_at(start, scope) if tokens[start] == name and variable.held is not None else place + 2
            end = end if end > start + 1 else place + 2
            self._forget(variable)
            variable.assignments += 1
            variable.references.append(place)
            return end
        value, end = found
        self._mark_used(read, op.size_of(value))
        if appends:
            self.budget.spend_bytes(len(value))
            variable.appended.append(value)
            variable.is_spent = False
        else:
            self._replace_value(variable, value)
        variable.spans.append(Span(place - (before in language.declarers), end))
        if isinstance(value, Formula | StringTable):
            variable.is_function = True
        return self._after_value(start, end, value)

    def _statement_value(self, start: int, scope: Scope) -> tuple[tuple[Any, int] | None, list[Variable]]:
        read = self.expressions.variables_read = []
        found = self.expressions.read(start, scope) if self.tokens[start] not in _STATEMENT_ENDS else None
        if found is None:
            return None, read
        after = self.tokens[found[1]]
        begins_next = not self.language.line_ends_statement and is_name(after) and after not in ("in", "instanceof")
        return (found if after in _STATEMENT_ENDS or begins_next else None), read

    def _holds(self, variable: Variable, value: Any, appends: bool) -> bool:
        if appends:
            return isinstance(value, str)
        return not isinstance(value, bool) and not (isinstance(value, int | float) and variable.name in self.counters)

    def _replace_value(self, variable: Variable, value: Any) -> None:
        if not variable.is_function:
            variable.lost_spans += variable.spans[variable.used_spans :]
            del variable.spans[variable.used_spans :]
        self._forget(variable)
        variable.held = value
        variable.assignments += 1

    def _forget(self, variable: Variable) -> None:
        self._note_if_unread(variable)
        variable.forget()

    def _note_if_unread(self, variable: Variable) -> None:
        if isinstance(variable.held, str) and not variable.is_spent:
            self.folds.unread_values.append(variable.value)

    def _after_value(self, start: int, end: int, value: Any) -> int:
        """Where to go on. A record or function is walked through, since it may have to stay."""
        if end == start + 1 and self.tokens[start] in self.literals:
            return end
        if isinstance(value, dict | Formula | StringTable) and end == start + 1:
            self.expressions.variables_read[0].references.append(start)  # which has one more name now
            return end
        replacement = tokens_of(value, self.budget)
        if replacement is None:
            return start
        self.folds.edits.append(Edit(start, end, replacement))
        return end

    def _store(self, place: int, variable: Variable, scope: Scope) -> int:
        """Reads `record.key = constant`, and returns where to go on, or 0."""
        tokens = self.tokens
        read = self.expressions.variables_read = []
        key = self.expressions.key(place + 1, scope) if tokens[place + 1] in ".[" else None
        if key is None or not isinstance(key[0], str) or tokens[key[1]] != "=":
            return 0
        found, value_read = self._statement_value(key[1] + 1, scope)
        if found is None or not isinstance(found[0], str | Formula):
            variable.held.pop(key[0], None)
            variable.references.append(place)
            return place + 1
        variable.held[key[0]] = found[0]
        variable.spans.append(Span(place, found[1]))
        self._commit(Edit(place + 1, key[1], ["[", TEXT + key[0], "]"]), read + value_read)
        return self._after_value(key[1] + 1, found[1], found[0])

    def _read_tables(self, functions: list[Function], span: Span, scope: Scope, depth: int) -> set[int]:
        """Gives each reader of a string table its value. Returns the starts of the functions that make up tables."""
        tables: dict[str, Entries] = {}
        parts: list[Span] = []
        for reader in readers_among(functions, self.outline, span):
            if reader.table not in tables:
                texts = self.expressions.read(reader.literal, scope)
                if not texts or not isinstance(texts[0], list) or not all(isinstance(each, str) for each in texts[0]):
                    continue
                tables[reader.table] = Entries(texts[0])
            offset = self.expressions.read(reader.offset, scope, self.language.operators["-"].precedence + 1)
            if offset and isinstance(offset[0], int):
                function = reader.function
                table = StringTable(tables[reader.table], offset[0], self.tokens[function.start : function.end])
                self._declared(reader.name, scope).held = table
                self.names.add(reader.name)
                parts += [reader.holder, Span(function.start - 2 * (not function.name), function.end)]
        for name, entries in tables.items():
            count = 0
            if rotator := rotator_of(name, functions, self.tokens):
                edits = len(self.folds.edits)
                self._walk_function(rotator[0], scope, depth)
                del self.folds.edits[edits:]
                given = self.expressions.read(rotator[1], scope)
                count = given[0] if given and isinstance(given[0], int) else 0
                parts.append(Span(rotator[0].start, given[1] if given else rotator[0].end))
            if not entries.settle(count):
                return set()
        self.folds.table_parts += parts
        return {function.start for function in functions if any(a <= function.start < b for a, b in parts)}
