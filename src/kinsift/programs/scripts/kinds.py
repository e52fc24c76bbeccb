"""The kinds of a script's atoms, which stand in `Program.opcodes`."""

from __future__ import annotations

FORMAT = "script"


class Atom:
    NOTHING = 0  # punctuation, which is left out
    SYNTAX = 1  # a keyword, an operator, or a number up to 2
    VARIABLE = 2  # any name that the script gives
    WORD = 3  # a member, a command, a name from outside the script, or a word in a literal
    NUMBER = 4
