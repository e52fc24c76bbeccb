"""Each fetched build as a `Program`, read once."""

from __future__ import annotations

import pickle
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import lief
from fetch import Build, listed_builds

from kinsift.errors import InputError
from kinsift.programs.program import Program
from kinsift.programs.read import read_program

# A source package may build with a compiler, and still ship only programs in another language.
MARKS = {
    "ocaml": rb"Out_of_memory",
    "haskell": rb"GHC\.",
    "pascal": rb"FPC \d",
    "go": rb"Go buildinf|go1\.\d",
    "rust": rb"library/core/src|src/libcore",
    "cython": rb"cython_runtime",
    "dotnet": rb"BSJB",
    "java": rb"\.class",
}
LARGEST_FILE = 16 << 20


class Read(NamedTuple):
    program: Program
    exports: dict[str, int]  # of a library: the function behind each name


def chosen_files(work: Path) -> dict[Build, Path]:
    """Of each family, the file that most of its builds hold, and of those the largest."""
    families = defaultdict(list)
    for build in listed_builds():
        families[build.family].append(build)
    chosen = {}
    for builds in families.values():
        paths = {build: list(build.folder(work).glob("*")) for build in builds}
        counts = Counter(path.name for each in paths.values() for path in each)
        sizes = {path.name: path.stat().st_size for each in paths.values() for path in each}
        name = max(counts, key=lambda name: (counts[name], sizes[name]), default=None)
        chosen |= {build: path for build, each in paths.items() for path in each if path.name == name}
    return chosen


def read(build: Build, path: Path, work: Path) -> Read | None:
    """None for a file that is not of its base, or is too large, unreadable or opaque."""
    cached = work / "read" / f"{build.family}.{path.parent.name}"
    if not cached.exists():
        cached.parent.mkdir(exist_ok=True)
        partial = cached.with_name(f"{cached.name}.part")
        partial.write_bytes(pickle.dumps(_read(build, path)))
        partial.rename(cached)
    return pickle.loads(cached.read_bytes())


def _read(build: Build, path: Path) -> Read | None:
    data = path.read_bytes()
    if len(data) > LARGEST_FILE or not re.search(MARKS.get(build.base, b""), data):
        return None
    try:
        program = read_program(data)
    except InputError:
        return None
    if program.opaque:
        return None
    if build.base == "library":
        return Read(program, _exports(path, program))
    return Read(_without_own_name(program, [build.family, build.package, path.name], str(build)), {})


def _without_own_name(program: Program, names: list[str], spelling: str) -> Program:
    """Malware does not keep its name in its text."""
    own = re.compile("|".join(re.escape(name) for name in names if len(name) >= 4) or "^$", re.IGNORECASE)
    word = re.sub(r"\W", "", spelling)
    return replace(program, strings=tuple(own.sub(word, text) for text in program.strings))


def _exports(path: Path, program: Program) -> dict[str, int]:
    functions = {address: number for number, address in enumerate(program.addresses.tolist())}
    binary = lief.parse(path)  # which must outlive its symbols
    symbols = [(symbol.name, symbol.value) for symbol in binary.dynamic_symbols]
    thumb_bit = program.architecture == "arm"
    found = ((name, functions.get(address & ~thumb_bit)) for name, address in symbols if address)
    return {name: function for name, function in found if function is not None}
