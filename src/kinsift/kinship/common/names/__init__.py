"""Every list of library names, and whose a package is by its name. Readers get this module as their `LibraryNames`."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from kinsift.kinship.common.names import cxx, dotnet, go, java, pascal, python, rust, source_paths
from kinsift.kinship.common.names.java import before_shading
from kinsift.kinship.common.names.library import Library
from kinsift.programs.program import Provenance

__all__ = ["Library", "before_shading", "library_of", "whose"]

# By `Program.runtime`.
_FINDERS: dict[str | None, Callable[[str], Library | None]] = {
    ".NET": dotnet.library_of,
    ".NET NativeAOT": dotnet.assembly_library_of,
    "Android": java.android_library_of,
    "C++": cxx.library_of,
    None: cxx.library_of,  # its classes say nothing of the runtime, since any language may link C++
    "D": source_paths.d_library_of,
    "Delphi": pascal.delphi_library_of,
    "Free Pascal": pascal.free_pascal_library_of,
    "Go": go.library_of,
    "Java": java.library_of,
    "Nim": source_paths.nim_library_of,
    "Python": python.library_of,
    "Rust": rust.library_of,
    "Zig": source_paths.zig_library_of,
}


@lru_cache(1 << 16)
def library_of(runtime: str | None, package: str) -> Library | None:
    """The library that one of `Program.packages` belongs to, if its name tells."""
    return _FINDERS[runtime](package) if runtime in _FINDERS else None


def whose(runtime: str, package: str) -> int:
    library = library_of(runtime, package)
    if library is None:
        return Provenance.UNTOLD
    return Provenance.RUNTIME if library.is_runtime else Provenance.LIBRARY
