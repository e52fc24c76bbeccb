"""A script's brackets and functions."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from kinsift.programs.scripts.language import Language
from kinsift.programs.scripts.tokens import LIST_COMMA, PADDING, TEXT, is_name

_OPENERS = {")": "(", "]": "[", "}": "{"}
_BRACKETS = frozenset("()[]{}")
_MOST_DECLARATIONS = 12  # of functions and records, before a function returns
_EXPRESSION_ENDS = frozenset((*",;)]}", "var", "let", "const", "if", "for", "while", "return", "export"))
_LONGEST_EXPRESSION = 60  # tokens, with a pair of brackets as one
_LONGEST_HEAD = 12  # tokens between a function's parameters and its body, such as a type


class Function(NamedTuple):
    name: str  # or "", also for a method
    parameters: tuple[str, ...]
    start: int
    body: int  # its first token after the head
    end: int  # after its last token
    result: int  # where the value begins that it returns at once, or 0


def bracket_partners(tokens: list[str]) -> dict[int, int]:
    """The place of each bracket's other half."""
    partners, opened = {}, [0]
    for place in [place for place, token in enumerate(tokens) if token in _BRACKETS]:
        opener = _OPENERS.get(tokens[place])
        if opener is None:
            opened.append(place)
        elif tokens[opened[-1]] == opener:
            partners[place] = start = opened.pop()
            partners[start] = place
    return partners


class Outline:
    def __init__(self, tokens: list[str], language: Language) -> None:
        self.tokens, self.language = tokens, language
        self.partners = bracket_partners(tokens)
        if LIST_COMMA in language.operators:
            self._respell_list_commas()
        self.functions = {each.start: each for each in sorted(self._functions(), key=lambda each: each.start)}
        self.children = self._children()  # by the start of the function that holds them, or 0

    def _respell_list_commas(self) -> None:
        """All commas but those between a method's arguments."""
        tokens, opened = self.tokens, [0]
        for place in [place for place, token in enumerate(tokens) if token == "," or place in self.partners]:
            if self.partners.get(place, 0) > place:
                opened.append(place)
            elif tokens[place] != ",":
                opened.pop()
            elif tokens[opened[-1]] != "(" or tokens[opened[-1] - 2] not in self.language.members:
                tokens[place] = LIST_COMMA

    def _functions(self) -> list[Function]:
        tokens, language = self.tokens, self.language
        marks = language.function_words | language.function_ends | (set() if language.has_sigils else {"{", "=>"})
        found: list[Function | None] = []
        waiting = 0
        for place in [place for place, token in enumerate(tokens) if token in marks]:
            if tokens[place] == "{":
                found.append(self._without_keyword(place))
            elif tokens[place] == "=>":
                found.append(self._arrow_to_expression(place) if tokens[place + 1] != "{" else None)
            elif tokens[place] in language.function_ends:
                found.append(self._after_keyword(waiting, place + 1) if waiting else None)
                waiting = 0
            elif language.function_ends:
                waiting = place
            elif tokens[place - 1] not in language.members:
                found.append(self._after_keyword(place, 0))
        bodies: dict[int, Function] = {}
        for function in filter(None, found):
            bodies.setdefault(function.body, function)
        return list(bodies.values())

    def _after_keyword(self, start: int, end: int) -> Function | None:
        tokens = self.tokens
        place = start + 1 + (tokens[start + 1] in "*&")
        name = tokens[place] if tokens[place] not in "({" else ""
        place += bool(name)
        parameters: tuple[str, ...] = ()
        if tokens[place] == "(" and place in self.partners:
            parameters, place = self._parameters(place), self.partners[place] + 1
        if self.language.name == "batch":
            return Function(name, (), start, place, place, 0)
        if not end:
            head = tokens[place : place + _LONGEST_HEAD]
            if "{" not in head or ";" in head[: head.index("{")] or place + head.index("{") not in self.partners:
                return None
            place += head.index("{") + 1
            end = self.partners[place - 1] + 1
        return Function(name, parameters, start, place, end, self._result(name, place))

    def _without_keyword(self, brace: int) -> Function | None:
        """An arrow function or a method."""
        tokens = self.tokens
        is_arrow = tokens[brace - 1] == "=>"
        last = brace - 1 - (is_arrow or tokens[brace - 1] == "\n")
        if brace not in self.partners:
            return None
        if tokens[last] == ")" and last in self.partners:
            start = self.partners[last]
            before = tokens[start - 1]
            if not is_arrow and (before in self.language.keywords or not (is_name(before) or before == "]")):
                return None
            parameters = self._parameters(start)
        elif is_arrow:
            start, parameters = last, (tokens[last],)
        else:
            return None
        return Function("", parameters, start, brace + 1, self.partners[brace] + 1, self._result("", brace + 1))

    def _arrow_to_expression(self, arrow: int) -> Function | None:
        tokens, end = self.tokens, arrow + 1
        start = self.partners.get(arrow - 1, arrow - 1)
        for _ in range(_LONGEST_EXPRESSION):
            if tokens[end] in _EXPRESSION_ENDS:
                parameters = self._parameters(start) if start < arrow - 1 else (tokens[start],)
                return Function("", parameters, start, arrow + 1, end, arrow + 1) if end > arrow + 1 else None
            end = max(self.partners.get(end, 0), end) + 1
        return None

    def _parameters(self, opening: int) -> tuple[str, ...]:
        listed = self.tokens[opening + 1 : min(self.partners[opening], opening + 200)]
        is_parameter = (lambda token: token[0] == "$") if self.language.has_sigils else is_name
        named = [token for before, token in pairwise(["(", *listed]) if before != "=" and is_parameter(token)]
        return tuple(name for name in named if name not in self.language.keywords)

    def _result(self, name: str, body: int) -> int:
        tokens = self.tokens
        for _ in range(_MOST_DECLARATIONS):
            if tokens[body] == "function" and self.partners.get(body + 2, 0) + 1 in self.partners:
                body = self.partners[self.partners[body + 2] + 1] + 1
            elif tokens[body + 2 : body + 4] == ["=", "{"] and tokens[body] in ("var", "const", ","):
                body = self.partners.get(body + 3, body) + 1
            elif tokens[body] in "\n;" and body < len(tokens) - PADDING:
                body += 1
            else:
                break
        if tokens[body] == "return":
            return body + 1
        return body + 2 if self.language.function_ends and tokens[body : body + 2] == [name, "="] else 0

    def _children(self) -> dict[int, list[Function]]:
        children: dict[int, list[Function]] = {}
        holders = [Function("", (), 0, 0, len(self.tokens), 0)]
        for function in self.functions.values():
            while holders[-1].end <= function.start:
                holders.pop()
            children.setdefault(holders[-1].start, []).append(function)
            holders.append(function)
        return children

    def given_name(self, function: Function) -> str:
        """Its own name, or that of the variable or member that it is assigned to."""
        before = self.tokens[max(function.start - PADDING, 0) : function.start]
        names = [token for token in before if token not in ("=", ":", "]", "=>", "async")]
        is_method = self.tokens[function.start] == "(" and "=>" not in self.tokens[function.body - 2 : function.body]
        if function.name or not names or not (is_method or {"=", ":"} & set(before[-2:])):
            return function.name
        return names[-1].removeprefix(TEXT)
