"""The pairs of benign builds on which the pairing is fitted or measured. No project serves for both.

They are the wheels of builds.csv, and libraries among the encoder's builds. It has learned from none that tests.
"""

from __future__ import annotations

import csv
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

sys.path.append(str(Path(__file__).parents[1] / "encoder"))
from builds import Build, read_builds
from registries import Package, fetch_all

MANIFEST = Path(__file__).with_name("builds.csv")
_TUNING_LIBRARIES = ("cups", "elf", "exif", "fontconfig", "gd")
_TUNING_COMPILERS = ("expat", "ssh2", "tiff", "readline")  # the encoder's own, since few others come from conda-forge
_REFERENCE = "bookworm/amd64"
_RELEASES = ("bullseye/amd64", _REFERENCE, "trixie/amd64")
_PROCESSORS = ("bookworm/i386", "bookworm/armhf", "bookworm/arm64", "bookworm/mipsel")


class Comparison(NamedTuple):
    kind: str
    project: str
    old: Path
    new: Path


def comparisons(role: str, work: Path) -> list[Comparison]:
    """`role` is "tunes" or "tests". The files are fetched into `work`, and keep their symbols."""
    wheels, libraries = _wheels(role), _libraries(role)
    fetch_all([build.package for build in wheels + libraries], work)
    found = [*_of_wheels(wheels), *_of_libraries(libraries)]
    return [Comparison(kind, old.project, old.file(work), new.file(work)) for kind, old, new in found]


def _wheels(role: str) -> list[Build]:
    with MANIFEST.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["role"] == role]
    return [Build(role, row["project"], Package.of(row), row["member"]) for row in rows]


def _libraries(role: str) -> list[Build]:
    def is_wanted(build: Build) -> bool:
        is_conda = build.package.registry == "conda"
        if build.role == "trains":
            is_needed = is_conda or build.package.platform == _REFERENCE
            return role == "tunes" and build.project in _TUNING_COMPILERS and is_needed
        has_role = (build.project in _TUNING_LIBRARIES) == (role == "tunes")
        return has_role and (is_conda or build.package.platform in _RELEASES + _PROCESSORS)

    return list(filter(is_wanted, read_builds("tests", "trains")))


def _by_project(builds: list[Build]) -> list[list[Build]]:
    groups = defaultdict(list)
    for build in builds:
        groups[build.project].append(build)
    return list(groups.values())


def _of_wheels(wheels: list[Build]) -> Iterator[tuple[str, Build, Build]]:
    """A project's rows run from its oldest release to its newest."""
    for builds in _by_project(wheels):
        plain = [build for build in builds if build.package.platform.endswith("x86_64")]
        yield from (("modules, releases", old, new) for old, new in pairwise(plain))
        by_version = {build.package.version: build for build in plain}
        others = [build for build in builds if build not in plain]
        yield from (("modules, processors", by_version[build.package.version], build) for build in others)


def _of_libraries(libraries: list[Build]) -> Iterator[tuple[str, Build, Build]]:
    for builds in _by_project(libraries):
        by_platform = {build.package.platform: build for build in builds}
        releases = [by_platform[platform] for platform in _RELEASES if platform in by_platform]
        yield from (("libraries, releases", old, new) for old, new in pairwise(releases))
        for build in builds:
            if build.package.platform not in _RELEASES:
                kind = "libraries, compilers" if build.package.registry == "conda" else "libraries, processors"
                yield kind, by_platform[_REFERENCE], build
