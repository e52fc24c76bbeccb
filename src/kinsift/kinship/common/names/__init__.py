"""Every list of library names, and whose a package is by its name."""

from __future__ import annotations

from functools import lru_cache

from kinsift.kinship.common.names import pascal
from kinsift.kinship.common.names.library import Library
from kinsift.programs.program import Provenance

_LIBRARIES = {
    "Delphi": pascal.DELPHI,
    "Free Pascal": pascal.FREE_PASCAL,
}


@lru_cache(1 << 16)
def library_of(runtime: str | None, package: str) -> Library | None:
    """The library that a package of a program on that runtime belongs to, if its name tells."""
    return next((library for library in _LIBRARIES.get(runtime or "", ()) if library.holds(package)), None)


def whose(runtime: str, package: str) -> int:
    library = library_of(runtime, package)
    if library is None:
        return Provenance.UNTOLD
    return Provenance.RUNTIME if library.is_runtime else Provenance.LIBRARY
