"""How a reader asks whose a package is, so that it can skip a library's code.

Readers hold no names of libraries. The lists belong to `kinship`, and the root of the package hands them in.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol


class LibraryNames(Protocol):
    def whose(self, runtime: str, package: str) -> int:
        """The `Provenance` of a package, namespace, unit or source file of that runtime, by its name alone."""

    def before_shading(self, package: str) -> str | None:
        """The name of a Java library's package that a build has moved under another."""


_sources: list[Callable[[], LibraryNames]] = []


def hand_in(source: Callable[[], LibraryNames]) -> None:
    """`source` is first called when a program is read."""
    _sources.append(source)


def library_names() -> LibraryNames:
    return _sources[-1]()
