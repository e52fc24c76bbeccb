"""Rebuild the built-in knowledge of common code from the packages in sources.csv: scripts/knowledge/build.py WORK

It needs Debian's apt-get, micromamba, pip, npm, gcc, MinGW-w64 and the `test` extra.
WORK keeps what was fetched and read, so a second
run does only what is new.
"""

from __future__ import annotations

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import xxhash
from literals import SOURCE_SUFFIXES, source_texts
from sources import GO_PACKAGES, Source, read_sources

from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.common.knowledge import FOLDER, POPULAR, Knowledge, keys_of, package_tokens
from kinsift.programs.literals import keep_strings
from kinsift.programs.native.skimming import decoding_everything
from kinsift.programs.program import Program, Provenance, UnreadableProgram, without_code
from kinsift.programs.read import read_program

FEWEST_PROJECTS = 3
_NO_CODE = without_code("source", "", "")
# These tell which library a function is from. A token of another channel that many projects hold is merely popular.
NAMING_CHANNELS = ("functions", "strings")
# These have too many tokens to keep all of every library's. They keep what three components of any role hold.
PLENTIFUL_CHANNELS = ("flow steps", "import steps", "function codes")
NAMING, OTHER, PLENTIFUL = range(3)
Keys = tuple[np.ndarray, ...]  # of the naming, the other and the plentiful channels


def program_keys(program: Program, role: str) -> Keys:
    tokenizer, told = Tokenizer(program), program.provenance
    # A toolchain's package holds applications too, such as the `go` command. Only its runtime is taken from them.
    functions = np.ones(len(program.addresses), bool)
    strings = np.ones(len(program.strings), bool)
    if role == "runtime" and program.runtime == "Go":
        functions, strings = told == Provenance.RUNTIME, ~strings
        strings[program.string_uses[functions[program.string_uses[:, 0]], 1]] = True
    packages = set(compress(program.packages, functions) if len(functions) else program.packages)
    parts = [[package_tokens([package for package in packages if "." in package])], [], []]
    for name, channel in CHANNELS.items():
        if channel.source != "import":
            wanted = functions if channel.source == "function" else strings
            tokens, sources = tokenizer.tokens(name, wanted)
            kept = wanted[sources]
            group = NAMING if name in NAMING_CHANNELS else PLENTIFUL if name in PLENTIFUL_CHANNELS else OTHER
            parts[group].append(tokens[kept])
    return tuple(np.unique(keys_of(np.concatenate(part))) for part in parts)


def _programs(source: Source, files: list[Path]) -> Iterator[Program]:
    """The source's programs, and one without code that holds the text and packages of its source files."""
    texts, packages = set(), set()
    for file in files:
        if file.name == GO_PACKAGES:
            packages = set(file.read_text().split())
        elif file.suffix in SOURCE_SUFFIXES:
            texts |= source_texts(file.name, file.read_text(errors="replace"))
        else:
            try:
                with decoding_everything():
                    program = read_program(file.read_bytes())
                yield program
            except UnreadableProgram as error:
                print(f"{source.package}: {file.name}: {error}", file=sys.stderr)
    yield replace(_NO_CODE, strings=keep_strings(sorted(texts), ()), packages=tuple(packages))


def source_keys(source: Source, work: Path) -> Keys:
    files = source.files(work)
    cached = work / "keys" / f"{files[0].parent.name}.npz"
    if not cached.exists():
        found = [program_keys(program, source.role) for program in _programs(source, files)]
        cached.parent.mkdir(exist_ok=True)
        np.savez(cached, *(np.unique(np.concatenate(part)) for part in zip(*found, strict=True)))
    with np.load(cached) as arrays:
        return tuple(arrays.values())


def assemble(found: Iterable[tuple[Source, Keys]]) -> Knowledge:
    """A runtime's claim comes first. What several libraries hold, or three projects, is popular."""
    parts: dict[tuple[str, str], list[Keys]] = defaultdict(list)
    for source, keys in found:
        parts[source.role, source.component].append(keys)

    def keys_in(component: tuple[str, str], *columns: int) -> np.ndarray:
        return np.unique(np.concatenate([keys[column] for keys in parts[component] for column in columns]))

    def held_by(count: int, roles: str, *columns: int) -> np.ndarray:
        held = np.concatenate([keys_in(component, *columns) for component in parts if component[0] in roles.split()])
        keys, holders = np.unique(held, return_counts=True)
        return keys[holders >= count]

    runtimes, libraries = ([each for each in parts if each[0] == role] for role in ("runtime", "library"))
    numbers = {component: number for number, component in enumerate(runtimes + libraries, POPULAR + 1)}
    claims = [(keys_in(runtime, NAMING, OTHER), numbers[runtime]) for runtime in runtimes]
    claims += [(held_by(2, "library", NAMING, OTHER), POPULAR), (held_by(FEWEST_PROJECTS, "project", OTHER), POPULAR)]
    claims += [(keys_in(library, NAMING, OTHER), numbers[library]) for library in libraries]
    claims += [(held_by(FEWEST_PROJECTS, "project", NAMING), POPULAR)]
    claims += [(held_by(FEWEST_PROJECTS, "runtime library project", PLENTIFUL), POPULAR)]
    keys, first = np.unique(np.concatenate([keys for keys, _ in claims]), return_index=True)
    components = np.concatenate([np.full(len(keys), number, np.uint8) for keys, number in claims])[first]
    names = ["", "popular code", *(name for _, name in numbers)]
    version = xxhash.xxh3_64_hexdigest(keys.tobytes() + components.tobytes())
    return Knowledge(keys, components, names, [numbers[runtime] for runtime in runtimes], version)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--output", type=Path, default=FOLDER)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    sources, found = read_sources(), []
    with ProcessPoolExecutor(arguments.jobs) as pool:
        results = pool.map(partial(source_keys, work=arguments.work.resolve()), sources)
        for source, keys in zip(sources, results, strict=True):
            found.append((source, keys))
            print(f"{len(found)} of {len(sources)}: {source.package}", file=sys.stderr)
    knowledge = assemble(found)
    knowledge.write(arguments.output)
    print(f"{len(knowledge.keys):,} tokens of {len(knowledge.names) - 2} components", file=sys.stderr)


if __name__ == "__main__":
    main()
