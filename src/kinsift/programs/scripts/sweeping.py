"""Applying a script's folds, and dropping what only served them.

That is what an obfuscator adds, whichever it is: variables that hold pieces, tables, functions that only compute or
forward, and assignments that nothing reads.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinsift.programs.scripts.limits import MOST_NAMED, MOST_UNREAD
from kinsift.programs.scripts.string_tables import StringTable
from kinsift.programs.scripts.tokens import FOLDED_NAME, is_legible
from kinsift.programs.scripts.variables import Formula, Span, Variable

_SWEEPS = 6  # each drops what only the last one's drops referred to
_LONGEST_CHAIN = 32  # of functions that lead to a table


class Edit(NamedTuple):
    start: int
    end: int
    tokens: list[str]


@dataclass
class Folds:
    edits: list[Edit] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    table_parts: list[Span] = field(default_factory=list)
    unread_values: list[str] = field(default_factory=list)  # variables' texts that went into no other


def swept(tokens: list[str], folds: Folds) -> tuple[list[str], NDArray[np.int64]]:
    """The folded tokens, and for each its place before folding."""
    sweep = _Sweep(tokens, folds)
    counts = 1 - np.frombuffer(sweep.dropped, np.uint8).astype(np.int64)
    edits = {edit.start: edit for edit in folds.edits if not sweep.dropped[edit.start]}
    named = [each for each in sweep.gone if each.is_used and not each.is_function and is_legible(each.name)]
    for variable in named if len(named) <= MOST_NAMED else ():
        start = variable.spans[0].start
        edits[start] = Edit(start, start + 1, [FOLDED_NAME + variable.name])
    for start, end, replacement in edits.values():
        counts[start:end] = 0
        counts[start] = len(replacement)
    origins = np.repeat(np.arange(len(tokens)), counts)
    folded = list(map(tokens.__getitem__, origins.tolist()))
    for place, edit in zip(origins.searchsorted(list(edits)).tolist(), edits.values(), strict=True):
        if counts[edit.start] == len(edit.tokens):  # or else it lies within a later edit
            folded[place : place + len(edit.tokens)] = edit.tokens
    return folded, origins


class _Sweep:
    def __init__(self, tokens: list[str], folds: Folds) -> None:
        self._tokens = tokens
        self.dropped = bytearray(len(tokens))  # a mask
        self.gone: list[Variable] = []
        self._drop(folds.table_parts)
        waiting = [each for each in reversed(folds.variables) if each.spans]
        unread = [each for each in waiting if not (each.references or each.is_used or each.is_function)]
        unread_stores = sum(len(each.spans) + len(each.lost_spans) for each in unread)
        self._drops_unread = unread_stores > MOST_UNREAD or bool(folds.table_parts)
        for _ in range(_SWEEPS):
            left = [variable for variable in waiting if not self._drop_if_needless(variable)]
            if len(left) == len(waiting):
                break
            waiting = left

    def _drop(self, spans: list[Span]) -> None:
        for start, end in spans:
            self.dropped[start:end] = b"\1" * (end - start)

    def _drop_if_needless(self, variable: Variable) -> bool:
        is_needless = self._is_needless_function if variable.is_function else self._is_needless_constant
        if not is_needless(variable):
            return False
        self._drop(variable.spans + variable.lost_spans if self._drops_unread else variable.spans)
        self.gone.append(variable)
        return True

    def _is_needless_constant(self, variable: Variable) -> bool:
        if variable.references:
            return all(self.dropped[place] for place in variable.references)
        return variable.is_used or self._drops_unread

    def _is_needless_function(self, variable: Variable) -> bool:
        start, end = variable.spans[0]
        callers = [place for place in variable.references if not start <= place < end]
        if callers:
            return all(self.dropped[place] for place in callers)
        # One that nothing calls may be called from outside, unless it is one more way to the table.
        return variable.is_used or self._leads_to_table(variable.held)

    def _leads_to_table(self, value: Any) -> bool:
        for _ in range(_LONGEST_CHAIN):
            if not isinstance(value, Formula):
                break
            callee = value.scope.find(self._tokens[value.function.result])
            value = callee and callee.held
        return isinstance(value, StringTable)
