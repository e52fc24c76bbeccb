"""The rows of sources.csv, which are chosen one by one, and of harvest.csv, which are chosen by rule."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from linking import is_unlinked, linked
from registries import Package, members
from rules import RULES, WINDOWS_RULE
from tours import compiled_tours

CHOSEN = Path(__file__).with_name("sources.csv")
HARVEST = Path(__file__).with_name("harvest.csv")


@dataclass(frozen=True)
class Source:
    """Some files of one package. docs/development.md says what each role puts into the table."""

    role: str  # runtime, library, data or project
    component: str  # the name of the runtime, library or project
    package: Package
    members: str  # a regular expression; source files among them give their literals
    tour: str = ""  # the toolchain that these files are, if it is to compile something
    author: str = ""
    # Only a harvested source has these.
    most_read: int | None = None  # bytes
    part: str | None = None

    @property
    def is_harvested(self) -> bool:
        return self.most_read is not None

    def files(self, work: Path) -> Iterator[tuple[str, bytes]]:
        """Their names and bytes, with all static libraries linked into one."""
        found = list(self._within_limit(sorted(members(self.package, self.members, work))))
        if not found and not self.is_harvested:
            raise OSError(f"no file matches {self.members}")
        if self.tour:
            found = list(compiled_tours(self.tour, found))
        yield from ((name, data) for name, data in found if not is_unlinked(data))
        if unlinked := [data for _, data in found if is_unlinked(data)]:
            yield "linked", linked(unlinked)

    def _within_limit(self, files: list[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
        left = self.most_read or float("inf")
        for name, data in files:
            if len(data) <= left:
                left -= len(data)
                yield name, data


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_sources() -> list[Source]:
    sources = [
        Source(row["role"], row["component"], Package.of(row), row["members"], row["tour"]) for row in read_rows(CHOSEN)
    ]
    for row in read_rows(HARVEST):
        is_conda = row["rule"] == WINDOWS_RULE.name
        rule = WINDOWS_RULE if is_conda else RULES[row["rule"]]
        package = Package.of(row | {"registry": "conda" if is_conda else "debian"})
        name = re.sub(r"^golang-((github|golang|gopkg|google)-)?", "", row["project"])
        harvested = {"author": row["author"], "most_read": rule.most_read, "part": rule.part}
        sources.append(Source(rule.role, name, package, rule.members, **harvested))
    return sources
