"""Pinned public packages, fetched through the usual clients and read as archives. Nothing in them is installed."""

from __future__ import annotations

import fcntl
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import zstandard


@dataclass(frozen=True)
class Package:
    registry: str  # debian, conda, pypi or npm
    name: str
    version: str
    platform: str  # "suite/architecture", "subdir/build" or a wheel's tag; npm has none

    def __str__(self) -> str:
        return re.sub(r"[^\w.+-]", "_", f"{self.registry}-{self.name}-{self.version}-{self.platform}")


def members(package: Package, pattern: str, work: Path) -> Iterator[tuple[str, bytes]]:
    """The name and bytes of each plain file in the package whose name holds a match of `pattern`."""
    fetch = {"debian": _from_debian, "conda": _from_conda, "pypi": _from_pypi, "npm": _from_npm}[package.registry]
    with tempfile.TemporaryDirectory() as folder:
        fetch(package, Path(folder), work)
        (archive,) = Path(folder).iterdir()
        yield from _unpacked(archive, re.compile(pattern))


def _run(*command: str | Path, cwd: Path | None = None) -> bytes:
    done = subprocess.run(command, cwd=cwd, capture_output=True, check=False)
    if done.returncode:
        raise OSError(f"{command[0]} failed: {done.stderr.decode(errors='replace').strip()[-300:]}")
    return done.stdout


def apt_options(platform: str, work: Path) -> list[str]:
    """Options that make apt see one suite and architecture of this machine's Debian mirror, with lists of its own."""
    suite, architecture = platform.split("/")
    state = work / "apt" / f"{suite}-{architecture}"
    (state / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    settings = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "none",
        "Dir::State::Lists": state / "lists",
        "Dir::State::Status": "/dev/null",
        "Dir::Cache": state,
        "Dir::Cache::pkgcache": state / "packages.bin",
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "Acquire::Languages": "none",
        "Acquire::GzipIndexes": "false",
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    with (state / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (state / "updated").exists():
            mirrors = _run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").decode().split()
            (state / "sources.list").write_text(f"deb {mirrors[0]} {suite} main\n")
            _run("apt-get", "-qq", *options, "update")
            (state / "updated").touch()
    return options


def _from_debian(package: Package, folder: Path, work: Path) -> None:
    """A suite keeps only its latest revision of a package, so the suite is the pin."""
    _run("apt-get", "-qq", *apt_options(package.platform, work), "download", package.name, cwd=folder)


def _from_conda(package: Package, folder: Path, work: Path) -> None:
    subdir, build = package.platform.split("/")
    query = f"{package.name}={package.version}={build}"
    found = json.loads(_run("micromamba", "search", "--json", "-c", "conda-forge", "--platform", subdir, query))
    record = found["result"]["pkgs"][0]
    with urllib.request.urlopen(record["url"], timeout=300) as source, (folder / record["fn"]).open("wb") as file:
        shutil.copyfileobj(source, file)


def _from_pypi(package: Package, folder: Path, work: Path) -> None:
    python, abi, platform = package.platform.split("-")
    wanted = [f"--python-version={python[2:] if python.startswith('cp') else '3.11'}", f"--abi={abi}"]
    wanted += ["--implementation=cp", f"--platform={platform}", "--ignore-requires-python"]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    _run(*pip, *wanted, "--", f"{package.name}=={package.version}", cwd=folder)


def _from_npm(package: Package, folder: Path, work: Path) -> None:
    _run("npm", "pack", "--ignore-scripts", "--loglevel=error", "--", f"{package.name}@{package.version}", cwd=folder)


def _unpacked(archive: Path, pattern: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    if archive.suffix == ".deb":
        yield from _from_tar(io.BytesIO(_run("dpkg-deb", "--fsys-tarfile", archive)), pattern)
    elif archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            yield from ((name, wheel.read(name)) for name in wheel.namelist() if pattern.search(name))
    elif archive.suffix == ".conda":
        with zipfile.ZipFile(archive) as outer:
            content = outer.open(next(name for name in outer.namelist() if name.startswith("pkg-")))
            yield from _from_tar(zstandard.ZstdDecompressor().stream_reader(content), pattern)
    else:
        with archive.open("rb") as file:
            yield from _from_tar(file, pattern)


def _from_tar(stream, pattern: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=stream, mode="r|*", bufsize=1 << 16) as tar:
        for member in tar:
            if member.isfile() and pattern.search(member.name):
                yield member.name, tar.extractfile(member).read()
