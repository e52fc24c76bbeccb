"""The numbers by which a function is judged to be common code."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class AttributionSettings:
    """Log-odds, in favour of common code where they are positive."""

    known_hash: float = 3.0
    popular_hash: float = 1.0  # generators and templates write such functions among the authors' own
    unknown_hash: tuple[float, float, float] = (-2.3, -0.6, -0.1)  # in the exact, near and far state
    known_hash_lessened: tuple[float, float, float] = (0.0, -0.7, -1.5)  # in those states
    unreached: float = -0.22  # in the far state, for a function that no chain of calls from common code leads to
    long_function: int = 24  # instructions, from which a known hash counts in full
    known_print: float = 1.0  # a hash of a function that other processors and compilers often share
    unknown_print: float = -0.1
    known_string: float = 2.5
    unknown_string: float = -1.5
    inlined: tuple[str, ...] = ("Cython runtime",)  # a generator copies their text into the authors' functions
    fewest_inlined: int = 5  # long strings of theirs, which show that a program was generated
    least_generated: float = 0.1  # the share of such a program's code that is surely the authors'
    beside_unknown: float = 0.25  # the part of known strings' odds that stays in a function with unknown ones
    surely_own: float = -3.0  # a function whose strings say so much is own, whatever its neighbours are
    long_string: int = 24  # characters, from which a string counts in full
    known_constant: float = 0.7
    common_caller: float = 1.0
    strongest: float = 6.0  # the most that one kind of evidence can add
    switch: float = 3.5  # the cost of changing state
    rounds: int = 3  # of passing evidence from callers to callees
    longest_chain: int = 8  # of calls, by which a function counts as reached from common code
    string_window: int = 8  # neighbours on each side, which decide on a string that no function refers to
    string_agreement: float = 0.7
    library_itself: float = 0.9  # of a file's exported functions, and of its code beyond runtimes
