"""The source paths that programs in D, Nim and Zig keep for their assertions, exceptions and stack traces."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import integers
from kinsift.programs.library_names import library_names
from kinsift.programs.native.self_description.memory import Layout
from kinsift.programs.native.self_description.units import Marks, with_units
from kinsift.programs.program import Program, Provenance

_FEWEST_STANDARD_PATHS = 2
# Nim expands these modules' iterators and templates in the code that uses them.
_INLINED_IN_NIM = re.compile(
    r"\b(?:iterators\w*|fatal|assertions|system|indices|arc|orc|hashcommon|tables|sets|sequtils|strformat|json)\.nim$"
)


class Citations:
    """The strings that are source paths, and whose each is."""

    def __init__(self, program: Program, layout: Layout, runtime: str, suffix: str) -> None:
        source_file = re.compile(rf"@?([\w./:~+ -]*\w{re.escape(suffix)})(?:$|\(\d)")
        strings = program.strings if f"{suffix}\0" in layout.text or f"{suffix}(" in layout.text else ()
        texts = {at: text.replace("\\", "/") for at, text in enumerate(strings) if suffix in text}
        self.paths = {at: match[1] for at, text in texts.items() if (match := source_file.match(text))}
        self.whose = np.zeros(len(program.strings), np.uint8)
        self.whose[list(self.paths)] = [library_names().whose(runtime, path) for path in self.paths.values()]
        is_path = np.zeros(len(program.strings), bool)
        is_path[list(self.paths)] = True
        self.uses: NDArray[np.int32] = program.string_uses[is_path[program.string_uses[:, 1]]]

    @property
    def show_the_language(self) -> bool:
        """Only paths that code refers to count, since the others may be those of a program that this one carries."""
        used = np.unique(self.uses[:, 1])
        return bool(np.count_nonzero(self.whose[used] == Provenance.RUNTIME) >= _FEWEST_STANDARD_PATHS)


def describe_d(program: Program, layout: Layout) -> Program | None:
    return with_cited_files(program, layout, "D", ".d")


def with_cited_files(program: Program, layout: Layout, runtime: str, suffix: str) -> Program | None:
    """A function that cites only libraries' files is a library's. None unless the standard library is cited.

    The instances of templates lie among the authors' functions, so a path says nothing of a function's neighbours.
    """
    cited = Citations(program, layout, runtime, suffix)
    if not cited.show_the_language:
        return None
    functions, strings = cited.uses.T
    cites_others = np.isin(functions, functions[cited.whose[strings] == Provenance.UNTOLD])
    provenance, packages = np.zeros(len(program.addresses), np.uint8), [""] * len(program.addresses)
    for function, string in cited.uses[~cites_others].tolist():
        provenance[function], packages[function] = cited.whose[string], cited.paths[string]
    described = replace(program, provenance=provenance, packages=tuple(packages), runtime=runtime)
    return described.without_strings(cited.whose > Provenance.OWN)


def describe_nim(program: Program, layout: Layout) -> Program | None:
    """Each module becomes one C file, so its functions lie together."""
    cited = Citations(program, layout, "Nim", ".nim")
    if not cited.show_the_language:
        return None
    uses = [(function, cited.paths[string]) for function, string in cited.uses.tolist()]
    uses = [(function, path) for function, path in uses if not _INLINED_IN_NIM.search(path)]
    # With stack traces on, a function cites the file of every template that it expands. The authors' file counts.
    uses.sort(key=lambda use: not library_names().whose("Nim", use[1]))
    files = dict(uses)
    marks = Marks("Nim", layout.starts[integers(files)], list(files.values()), reach=0)
    return with_units(program, layout.starts, marks).without_strings(cited.whose > Provenance.OWN)
