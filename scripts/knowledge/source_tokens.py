"""The tokens of one source, for each part of the knowledge."""

from __future__ import annotations

import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from literals import SOURCE_SUFFIXES, data_texts, source_texts
from sources import Source

from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.common.knowledge import PARTS, package_tokens, part_name
from kinsift.kinship.common.method_prints import method_prints
from kinsift.programs.literals import keep_strings
from kinsift.programs.native.skimming import decoding_everything
from kinsift.programs.program import Program, Provenance, UnreadableProgram, without_code
from kinsift.programs.read import read_program

_NO_CODE = without_code("source", "", "")
_GO_SOURCES = "/gocode/src/"
# They cost most of the time, and in thousands of projects nearly every such token is held by three.
_NOT_HARVESTED = (
    "instruction pairs",
    "call edges",
    "import call pairs",
    "flow steps",
    "import steps",
    "function codes",
)


def cached_tokens(source: Source, work: Path) -> Path:
    """A file with the source's distinct tokens by part. Delete it, or all of them, to have the source read again."""
    reading = zlib.crc32(f"{source.role} {source.members} {source.tour} {source.most_read}".encode())
    return work / "tokens" / f"{source.package}-{reading:08x}.npz"


def read_source(source: Source, work: Path) -> None:
    found = defaultdict(list)
    for program in _programs(source, work):
        for part in PARTS if source.role == "data" else [part_name(program)]:
            found[part].append(_tokens_of(program, source))
    path = cached_tokens(source, work)
    path.parent.mkdir(exist_ok=True)
    with path.with_suffix(".part").open("wb") as file:
        np.savez(file, **{part: np.unique(np.concatenate(tokens)) for part, tokens in found.items()})
    path.with_suffix(".part").rename(path)


def _programs(source: Source, work: Path) -> Iterator[Program]:
    """The source's programs, and one without code that holds the text and packages of its source files."""
    texts, packages = set(), set()
    for name, data in source.files(work):
        if source.role == "data":
            texts |= data_texts(data.decode(errors="replace"))
        elif name.endswith(SOURCE_SUFFIXES):
            texts |= source_texts(name, data.decode(errors="replace"))
            if go_file := name.partition(_GO_SOURCES)[2]:
                packages.add(go_file.rpartition("/")[0])
        else:
            try:
                with decoding_everything():
                    program = read_program(data, name=Path(name).name)
                yield program
            except UnreadableProgram as error:
                if not source.is_harvested:  # a rule also takes shell scripts, empty modules and the like
                    print(f"{source.package}: {name}: {error}", file=sys.stderr)
    if texts:
        yield replace(_NO_CODE, strings=keep_strings(sorted(texts), ()), packages=tuple(packages))


def _tokens_of(program: Program, source: Source) -> np.ndarray:
    functions = np.ones(len(program.addresses), bool)
    strings = np.ones(len(program.strings), bool)
    # A toolchain's package holds applications too, such as the `go` command. Only its runtime is taken from them.
    if source.role == "runtime" and program.runtime == "Go":
        functions, strings = program.provenance == Provenance.RUNTIME, ~strings
        strings[program.string_uses[functions[program.string_uses[:, 0]], 1]] = True

    packages = set(compress(program.packages, functions) if len(functions) else program.packages)
    found = [package_tokens([package for package in packages if "." in package]), method_prints(program)[0]]
    tokenizer = Tokenizer(program)
    for name, channel in CHANNELS.items():
        if channel.source != "import" and not (source.is_harvested and name in _NOT_HARVESTED):
            wanted = functions if channel.source == "function" else strings
            tokens, places = tokenizer.tokens(name, wanted)
            found.append(tokens[wanted[places]])
    return np.concatenate(found)
