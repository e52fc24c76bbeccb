"""The source paths that a Rust program keeps for its panic messages."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from kinsift.programs.library_names import library_names
from kinsift.programs.native.self_description.memory import Layout
from kinsift.programs.program import Program, Provenance

_SOURCE_FILE = re.compile(r"[\w./:@+~ -]*/[\w-]+\.rs|[\w-]+\.rs$")
_FEWEST_STANDARD_PATHS = 3


def describe_rust(program: Program, layout: Layout) -> Program | None:
    """A function that cites one of the authors' files is theirs, whatever else was inlined into it."""
    if ".rs" not in layout.text:
        return None
    paths = {at: path for at, text in enumerate(program.strings) if ".rs" in text and (path := _source_path(text))}
    if not any(path.startswith(("std/src/", "alloc/src/")) for path in paths.values()):
        # The standard library's paths are never short for `core` alone, so that is a folder of the workspace.
        paths = {at: f"./{path}" if path.startswith("core/") else path for at, path in paths.items()}
    of_string = np.zeros(len(program.strings), np.uint8)
    of_string[list(paths)] = list(map(_provenance, paths.values()))
    if np.count_nonzero(of_string == Provenance.RUNTIME) < _FEWEST_STANDARD_PATHS:
        return None
    functions, strings = program.string_uses.T
    provenance = np.zeros(len(program.addresses), np.uint8)
    provenance[functions[of_string[strings] == Provenance.RUNTIME]] = Provenance.RUNTIME
    # The standard library is inlined into everything, so its paths settle nothing where there is other text.
    provenance[functions[of_string[strings] == Provenance.UNTOLD]] = Provenance.UNTOLD
    provenance[_using_only(_amid_libraries(of_string), program, of_string)] = Provenance.LIBRARY
    for whose in (Provenance.LIBRARY, Provenance.OWN):
        provenance[functions[of_string[strings] == whose]] = whose
    names = [""] * len(provenance)
    for function, string in program.string_uses[of_string[strings] == Provenance.OWN].tolist():
        name = paths[string].rpartition("src/")[2]  # without the crate's folder, which bears the project's name
        names[function] = max(names[function], name)
    # Later compilers put a format string's pieces in one run, each behind a byte that holds its length.
    texts = tuple(text[1:] if ord(text[0]) == len(text) - 1 else text for text in program.strings)
    described = replace(program, provenance=provenance, names=tuple(names), strings=texts, runtime="Rust")
    first_places = {text: at for at, text in reversed(list(enumerate(texts)))}
    is_repeat = np.array([first_places[text] != at for at, text in enumerate(texts)])
    return described.without_strings((of_string != Provenance.UNTOLD) | is_repeat)


def _amid_libraries(of_string: np.ndarray) -> np.ndarray:
    """A crate's literals lie together, so text between two third parties' paths is a third party's."""
    cited = np.flatnonzero(np.isin(of_string, (Provenance.OWN, Provenance.LIBRARY)))
    is_library = np.concatenate([[False], of_string[cited] == Provenance.LIBRARY, [False]])
    following = cited.searchsorted(np.arange(len(of_string)))
    return is_library[following] & is_library[following + 1]


def _using_only(chosen: np.ndarray, program: Program, of_string: np.ndarray) -> np.ndarray:
    """The functions that use some text besides paths, and only the chosen."""
    functions, strings = program.string_uses[of_string[program.string_uses[:, 1]] == Provenance.UNTOLD].T
    return np.setdiff1d(functions, functions[~chosen[strings]])


def _source_path(text: str) -> str | None:
    """Literals run together, so the path may have other text after it."""
    found = _SOURCE_FILE.match(text.replace("\\", "/"))
    return found[0] if found else None


def _provenance(path: str) -> int:
    if whose := library_names().whose("Rust", path):
        return whose
    return Provenance.OWN if "src/" in path or "/" not in path else Provenance.UNTOLD
