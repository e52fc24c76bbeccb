"""A processor's instructions as a table: which bits mean which registers and numbers, and what is done with them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

NONE = -1  # no register
_MOST_REGISTERS = 64

# A fixed value, or how to get it from a column of instruction words.
Operand = int | Callable[[NDArray[np.int64]], Any]


def bits(words: NDArray, low: int, count: int) -> NDArray[np.int64]:
    return words >> low & (1 << count) - 1


def signed(values: NDArray, width: int) -> NDArray[np.int64]:
    """The low `width` bits, as two's complement."""
    return ((values & (1 << width) - 1) ^ 1 << width - 1) - (1 << width - 1)


def at(low: int, count: int, times: int = 1) -> Callable[[NDArray[np.int64]], NDArray[np.int64]]:
    """The operand in these bits."""
    return lambda words: bits(words, low, count) * times


def signed_at(low: int, count: int, times: int = 1) -> Callable[[NDArray[np.int64]], NDArray[np.int64]]:
    return lambda words: signed(words >> low, count) * times


class Rule:
    """What an instruction leaves in its destination."""

    OTHER = 0  # nothing that can be known
    SET = 1  # number
    LITERAL = 2  # the `width` bytes at number
    ADD = 3  # source + number
    OR = 4
    XOR = 5
    SHIFT = 6  # source << number
    INSERT = 7  # source, with number in its 16 bits from bit `width` on
    SUM = 8  # source + second
    DIFFERENCE = 9  # source - second
    LOAD = 10  # the `width` bytes at source + number + second; also a store that has an index
    STORE = 11  # nothing: second is stored at source + number
    TRANSFER = 12  # nothing: control goes to source + number


@dataclass(frozen=True)
class Form:
    """The words for which `word & mask == pattern`. A later form overrides an earlier one."""

    mask: int
    pattern: int
    rule: int = Rule.OTHER
    destination: Operand = NONE
    source: Operand = NONE
    number: Operand = 0
    second: Operand = NONE
    width: Operand = 0
    pc: int = 0  # if not 0, the instruction's address, rounded down to a multiple of this, is added to the number
    upper: bool = False  # the result awaits its lower bits
    operation: int | None = None  # where the mnemonic would mislead


@dataclass(frozen=True)
class Registers:
    """The calling convention."""

    stack: int
    volatile: Collection[int]  # those that a call may change
    incoming: Collection[int] = ()  # that calls preserve, but that hold a function's arguments
    zero: int | None = None
    global_pointer: int | None = None
    callee: int | None = None  # holds a function's address only in order to call it
    far_loads_are_global: bool = False  # the GOT starts far below a global pointer that may be in any register

    @cached_property
    def is_volatile(self) -> NDArray[np.bool_]:
        """By register."""
        return np.isin(np.arange(_MOST_REGISTERS), list(self.volatile))

    @cached_property
    def is_preserved(self) -> NDArray[np.bool_]:
        """Whether a function gives the register a value before it reads it, and calls leave that alone."""
        return ~np.isin(np.arange(_MOST_REGISTERS), [*self.volatile, *self.incoming])


class Operands:
    """The forms applied to a column of words."""

    _FROM_WORDS = ("destination", "source", "second", "number", "width")

    def __init__(self, forms: Sequence[Form], words: NDArray[np.int64]) -> None:
        self.destination, self.source, self.second = np.full((3, len(words)), NONE, np.int8)
        self.number = np.zeros(len(words), np.int64)
        self.width = np.zeros(len(words), np.uint8)
        narrow = words.astype(np.uint32)  # matching is twice as fast
        chosen = np.full(len(words), len(forms), np.uint8)
        for index, form in enumerate(forms):
            chosen[narrow & form.mask == form.pattern] = index
        order = np.argsort(chosen, kind="stable")
        edges = chosen[order].searchsorted(np.arange(len(forms) + 1)).tolist()
        for form, first, last in zip(forms, edges, edges[1:], strict=False):
            if last > first:
                self._fill(form, order[first:last], words)

        def column(values: list[Any], default: Any, kind: type) -> NDArray:
            return np.array([*values, default], kind)[chosen]

        self.matched = chosen < len(forms)
        self.rule = column([form.rule for form in forms], Rule.OTHER, np.uint8)
        self.pc = column([form.pc for form in forms], 0, np.int16)
        self.upper = column([form.upper for form in forms], False, bool)
        self.operation = column([NONE if form.operation is None else form.operation for form in forms], NONE, np.int8)

    def _fill(self, form: Form, rows: NDArray[np.int64], words: NDArray[np.int64]) -> None:
        words = words[rows]
        for name in self._FROM_WORDS:
            operand = getattr(form, name)
            getattr(self, name)[rows] = operand(words) if callable(operand) else operand
