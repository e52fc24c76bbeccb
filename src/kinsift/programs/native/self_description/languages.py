"""The languages whose native programs say whose their functions are, once those are found."""

from __future__ import annotations

from collections.abc import Callable

from kinsift.programs.blindness import is_heeded
from kinsift.programs.native.self_description.cxx import describe_cxx
from kinsift.programs.native.self_description.memory import Layout
from kinsift.programs.native.self_description.native_aot import describe_native_aot
from kinsift.programs.native.self_description.nuitka import describe_nuitka
from kinsift.programs.native.self_description.pascal import describe_pascal
from kinsift.programs.native.self_description.rust import describe_rust
from kinsift.programs.native.self_description.source_paths import describe_d, describe_nim
from kinsift.programs.native.self_description.zig import describe_zig
from kinsift.programs.program import Program

# Each gives None for a program in another language. The first that does not is taken.
_LANGUAGES: dict[str, Callable[[Program, Layout], Program | None]] = {
    "nuitka": describe_nuitka,
    "pascal": describe_pascal,
    "rust": describe_rust,
    "nativeaot": describe_native_aot,
    "d": describe_d,
    "nim": describe_nim,
    "zig": describe_zig,
    "c++": describe_cxx,  # last, since the other languages link C++ libraries
}


def self_described(program: Program, layout: Layout) -> Program:
    if not len(program.addresses):
        return program
    described = (describe(program, layout) for language, describe in _LANGUAGES.items() if is_heeded(language))
    return next(filter(None, described), program)
