"""Programs whose functions are labelled by the linker's map as own or common.

Each is three of Debian 12's static libraries, drawn at random, under a `main` that calls the first. That one is the own
code, and is hidden from the knowledge. Every second program is linked statically with the C library.
"""

from __future__ import annotations

import pickle
import random
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from debian_index import Entry, index_of
from registries import members

from kinsift.kinship.common.knowledge import Knowledge, built_in
from kinsift.programs.program import Program
from kinsift.programs.read import read_program

COMPILERS = {"amd64": "gcc", "armhf": "arm-linux-gnueabihf-gcc", "mipsel": "mipsel-linux-gnu-gcc"}
_PACKAGE_BYTES = range(20_000, 200_000)
_ARCHIVE_BYTES = range(30_000, 600_000)
_LINKING = "-O2 -w -Wl,--unresolved-symbols=ignore-all,--allow-multiple-definition,--noinhibit-exec,-Map=map"


@dataclass(frozen=True)
class Labelled:
    processor: str
    project: str  # whose code is the own
    program: Program
    is_own: np.ndarray
    has_own_strings: bool = True

    def knowledge(self, *also_hidden: str) -> Knowledge:
        return built_in().without([self.project, *also_hidden])

    def with_strings_hidden(self) -> Labelled:
        """As if the authors had encrypted theirs."""
        users, strings = self.program.string_uses.T
        is_own_string = np.isin(np.arange(len(self.program.strings)), strings[self.is_own[users]])
        return replace(self, program=self.program.without_strings(is_own_string), has_own_strings=False)

    def shares(self, said_own: np.ndarray) -> tuple[float, float]:
        """Of the own instructions, those that are kept; and of those that are kept, the own."""
        sizes = self.program.full_sizes
        rightly_kept = sizes @ (said_own & self.is_own)
        return rightly_kept / (sizes @ self.is_own), rightly_kept / max(sizes @ said_own, 1)


def labelled_programs(processor: str, count: int, work: Path) -> list[Labelled]:
    """No two share a project."""
    cached = work / f"labelled-{processor}-{count}.pickle"
    if not cached.exists():
        archives, programs = _static_libraries(processor, work), []
        while len(programs) < count:
            three = [next(archives) for _ in range(3)]
            programs += _linked(processor, three, is_static=len(programs) % 2 == 0)
        cached.write_bytes(pickle.dumps(programs))
    return pickle.loads(cached.read_bytes())


def _static_libraries(processor: str, work: Path) -> Iterator[tuple[str, bytes]]:
    """The project and archive of C libraries that the knowledge names."""
    index, known = index_of(f"bookworm/{processor}", work), set(built_in().parts["native"].names)

    def is_in_c(entry: Entry) -> bool:
        return not any("libstdc++6" in each.depends for each in index.by_source[entry.source])

    entries = {
        entry.source: entry
        for entry in index.entries.values()
        if entry.section == "libdevel" and entry.source in known and entry.size in _PACKAGE_BYTES and is_in_c(entry)
    }
    for project in random.Random(processor).sample(sorted(entries), len(entries)):
        found = members(entries[project].package, r"/lib[\w.-]+(?<!_pic)\.a$", work)
        if archives := [data for _, data in found if len(data) in _ARCHIVE_BYTES]:
            yield project, max(archives, key=len)


def _linked(processor: str, archives: list[tuple[str, bytes]], is_static: bool) -> Iterator[Labelled]:
    """Nothing if the linker refuses them, as it does archives that hold no machine code."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, names = Path(scratch), ("own.a", "first.a", "second.a")
        for name, (_, data) in zip(names, archives, strict=True):
            (folder / name).write_bytes(data)
        symbols = subprocess.run(["nm", "-g", "own.a"], cwd=folder, capture_output=True, text=True).stdout
        called = [name for name in re.findall(r" T (\w+)\n", symbols) if name != "main"][:12]
        declarations = "".join(f"void {name}();" for name in called)
        calls = "".join(f"if (count == {number}) {name}();" for number, name in enumerate(called))
        (folder / "main.c").write_text(f"{declarations} int main(int count) {{{calls}}}")
        inputs = ["main.c", "-Wl,--whole-archive", *names, "-Wl,--no-whole-archive", "-lm"]
        command = [COMPILERS[processor], *_LINKING.split(), "-static" if is_static else "-no-pie", *inputs, "-s"]
        if subprocess.run(command, cwd=folder, capture_output=True).returncode or not called:
            return
        program = read_program((folder / "a.out").read_bytes())
        # The map gives each input section's place, size and file. The compiler's own output lies in a full path.
        pieces = re.findall(
            r"^ \.text\S*\s+0x(\w+)\s+0x(\w+) (?:own\.a|/\S*/cc\w+\.o)", (folder / "map").read_text(), re.M
        )
    is_own = np.zeros(len(program.addresses), bool)
    for start, size in pieces:
        is_own |= (program.addresses >= int(start, 16)) & (program.addresses < int(start, 16) + int(size, 16))
    if is_own.any():
        yield Labelled(processor, archives[0][0], program, is_own)
