"""The parts of a trace's token that is written as `Name(argument, ...)`."""

from __future__ import annotations

import re

_CALL = re.compile(r"([^\s(\"]+)\((.*)\)", re.DOTALL)
_ARGUMENT = re.compile(r'(?:"[^"]*"|[^,])+')


def call_name(token: str) -> str:
    return match[1] if (match := _CALL.fullmatch(token)) else token


def call_arguments(token: str) -> list[str]:
    """Each after the call's name and its own position."""
    if not (match := _CALL.fullmatch(token)):
        return []
    arguments = _ARGUMENT.findall(match[2])
    return [f"{match[1]} {position} {argument.strip()}" for position, argument in enumerate(arguments)]
