"""Fetch the builds that debian.csv and wheels.csv name into WORK/files. A second run fetches only what is missing.

python scripts/judge/fetch.py WORK
"""

from __future__ import annotations

import csv
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from debian import Archive

HERE = Path(__file__).parent
FILES_KEPT = 4  # the largest of a package; which of them all its builds hold shows only later
FETCHED_AT_ONCE = 60
_PROGRAM = re.compile(r"\.(pyd|so|exe)$|(/scripts|/bin)/[^./]+$")  # in a wheel


class Build(NamedTuple):
    base: str  # the runtime or generator, or "library"
    family: str
    package: str  # with "==version" for a wheel
    platform: str  # "release/processor", or "Python version/wheel platform"

    def folder(self, work: Path) -> Path:
        return work / "files" / self.family / self.platform.replace("/", "-")


def listed_builds() -> list[Build]:
    builds = []
    for name in ("debian.csv", "wheels.csv"):
        with (HERE / name).open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                builds += [Build(row["base"], row["family"], row["package"], each) for each in row["platforms"].split()]
    return builds


def download_wheels(requirements: list[str], platform: str, folder: Path) -> subprocess.CompletedProcess:
    python, tag = platform.split("/")
    options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={python}", f"--platform={tag}"]
    command = [sys.executable, "-m", "pip", "download", *options, "--", *requirements]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def _wheel_modules(requirements: list[str], platform: str) -> Iterator[tuple[str, dict[str, bytes]]]:
    with tempfile.TemporaryDirectory() as folder:
        download_wheels(requirements, platform, Path(folder)).check_returncode()
        for path in Path(folder).glob("*.whl"):
            name, version = path.name.lower().split("-")[:2]
            with zipfile.ZipFile(path) as wheel:
                modules = filter(_PROGRAM.search, wheel.namelist())
                yield f"{name}=={version}", {member: wheel.read(member) for member in modules}


def _keep(files: dict[str, bytes], folder: Path) -> None:
    """Under names that stay from one release to the next."""
    partial = folder.with_name(f"{folder.name}.part")
    partial.mkdir(parents=True, exist_ok=True)
    for path in sorted(files, key=lambda path: len(files[path]))[-FILES_KEPT:]:
        name = re.sub(r"(-\d|\.).*", "", PurePosixPath(path).name) or "unnamed"
        (partial / name).write_bytes(files[path])
    partial.rename(folder)


def _fetch(builds: list[Build], work: Path) -> None:
    """All of one platform."""
    platform, by_package = builds[0].platform, {build.package: build for build in builds}
    if "==" in builds[0].package:
        fetched = _wheel_modules(list(by_package), platform)
    else:
        archive = Archive(platform, work)
        listed = {record["Package"] for record in archive.records("Packages")}
        names = [name for name in by_package if name in listed]
        parts = [names[start : start + FETCHED_AT_ONCE] for start in range(0, len(names), FETCHED_AT_ONCE)]
        fetched = (each for part in parts for each in archive.programs(part))
    for package, files in fetched:
        _keep(files, by_package[package].folder(work))


def fetch(work: Path) -> None:
    missing = defaultdict(list)
    for build in listed_builds():
        if not build.folder(work).exists():
            missing[build.platform].append(build)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda builds: _fetch(builds, work), missing.values()))


if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
