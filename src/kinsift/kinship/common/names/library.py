"""A library, and the two ways in which its packages are told by name."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NamedTuple


class Library(NamedTuple):
    name: str
    is_runtime: bool = False  # whether it comes with the language


class Patterns:
    """Each library has regular expressions between white space, of which one must match a whole name."""

    def __init__(self, patterns: Mapping[Library, str], flags: int = 0) -> None:
        self._patterns, self._flags = patterns, flags

    @cached_property
    def _compiled(self) -> dict[Library, re.Pattern[str]]:
        return {library: re.compile("|".join(text.split()), self._flags) for library, text in self._patterns.items()}

    def __call__(self, name: str) -> Library | None:
        return next((library for library, pattern in self._compiled.items() if pattern.fullmatch(name)), None)


def root_among(package: str, roots: Collection[str]) -> str:
    """The longest of `roots` that a dotted name is or lies under, or else ""."""
    while package and package not in roots:
        package = package.rpartition(".")[0]
    return package
