"""The rows of sources.csv, and the programs that each stands for."""

from __future__ import annotations

import csv
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path

from linking import is_unlinked, linked
from registries import Package, members
from tours import compiled_tours

MANIFEST = Path(__file__).with_name("sources.csv")
GO_PACKAGES = "packages.txt"  # lists the import paths of a Go library
_GO_SOURCES = "/gocode/src/"


@dataclass(frozen=True)
class Source:
    """Some files of one package.

    A "runtime" or "library" row is that component's own package, and all that it holds is common. A "project" row is
    an application or module, which only counts towards the three unrelated projects that make a token common.
    """

    role: str
    component: str
    package: Package
    members: str  # a regular expression; source files among them give their literals
    tour: str = ""  # the toolchain that these files are, if a tour is to be compiled with it

    def files(self, work: Path) -> list[Path]:
        """The programs, fetched and linked unless an earlier run has done so."""
        folder = work / "programs" / f"{self.package}-{zlib.crc32(self.members.encode()):08x}"
        if not folder.exists():
            partial = folder.with_name(f"{folder.name}.part")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            for number, (name, data) in enumerate(self._programs(work)):
                (partial / f"{number}-{Path(name).name}").write_bytes(data)
                if go_file := name.partition(_GO_SOURCES)[2]:
                    with (partial / GO_PACKAGES).open("a") as file:
                        print(go_file.rpartition("/")[0], file=file)
            partial.rename(folder)
        return sorted(folder.iterdir())

    def _programs(self, work: Path) -> list[tuple[str, bytes]]:
        found = list(members(self.package, self.members, work))
        if not found:
            raise OSError(f"no file matches {self.members}")
        if self.tour:
            return list(compiled_tours(self.tour, found))
        programs = [(name, data) for name, data in found if not is_unlinked(data)]
        if unlinked := [data for _, data in found if is_unlinked(data)]:
            programs.append(("linked", linked(unlinked)))
        return programs


def read_sources(path: Path = MANIFEST) -> list[Source]:
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    packages = (Package(row["registry"], row["package"], row["version"], row["platform"]) for row in rows)
    return [
        Source(row["role"], row["component"], package, row["members"], row["tour"])
        for row, package in zip(rows, packages, strict=True)
    ]
