"""The benign builds that the encoder learns from and is measured on: the rows of builds.csv."""

from __future__ import annotations

import csv
import pickle
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import lief
import numpy as np

from kinsift.features.hashing import hash_texts
from kinsift.programs.program import Program
from kinsift.programs.read import read_program

sys.path.append(str(Path(__file__).parents[1] / "knowledge"))
from linking import is_unlinked, linked
from registries import Package, members

MANIFEST = Path(__file__).with_name("builds.csv")
UNNAMED = 0


@dataclass(frozen=True)
class Build:
    """One project as one compiler made it. A library has symbols; a program has none, and is only for measuring."""

    role: str  # "trains" or "tests" for a library, "program" or "static" for a program
    project: str
    package: Package
    member: str  # a regular expression; the largest match is taken

    def file(self, work: Path) -> Path:
        path = work / "builds" / str(self.package)
        if not path.exists():
            data = max((data for _, data in members(self.package, self.member, work)), key=len, default=b"")
            if not data:
                raise OSError(f"{self.package} has no file that matches {self.member}")
            path.parent.mkdir(exist_ok=True)
            partial = path.with_name(f"{path.name}.part")
            partial.write_bytes(linked([data], strip=False) if is_unlinked(data) else data)
            partial.rename(path)
        return path

    def read(self, work: Path) -> tuple[Program, np.ndarray]:
        """The program, and for each function a hash of its project and symbol, or `UNNAMED`."""
        cached = work / "read" / f"{self.package}.pickle"
        if not cached.exists():
            path = self.file(work)
            program = read_program(path.read_bytes())
            names = _symbols(path) if self.role in ("trains", "tests") else {}
            found = [names.get(address, "") for address in program.addresses.tolist()]
            labels = hash_texts([f"{self.project}/{name}" for name in found])
            _, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
            labels[(counts[inverse] > 1) | (np.array(found) == "")] = UNNAMED  # static functions may share a name
            cached.parent.mkdir(exist_ok=True)
            cached.write_bytes(pickle.dumps((program, labels)))
        return pickle.loads(cached.read_bytes())


def _symbols(path: Path) -> dict[int, str]:
    """Function names by address. An optimiser's clone counts as its original, but a split-off part does not."""
    binary = lief.parse(path)
    if isinstance(binary, lief.PE.Binary):
        found = [(binary.imagebase + each.address, each.name) for each in binary.exported_functions]
    elif isinstance(binary, lief.MachO.Binary):
        found = [(each.value, each.name[1:]) for each in binary.symbols if each.numberof_sections == 1]
    else:
        found = [(each.value, each.name) for each in binary.symbols if each.is_function and each.value]
        if binary.header.machine_type == lief.ELF.ARCH.ARM:
            found = [(address & ~1, name) for address, name in found]
    named = sorted(((address, name) for address, name in found if isinstance(name, str)), reverse=True)
    return {address: re.sub(r"\.(isra|constprop|lto_priv|localalias|llvm)[.\d]*", "", name) for address, name in named}


def read_builds(*roles: str) -> list[Build]:
    with MANIFEST.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["role"] in roles]
    return [Build(row["role"], row["project"], Package.of(row), row["member"]) for row in rows]
