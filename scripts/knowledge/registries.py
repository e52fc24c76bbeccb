"""Pinned public packages, fetched through the usual clients and read as archives. Nothing in them is installed."""

from __future__ import annotations

import fcntl
import hashlib
import io
import json
import re
import subprocess
import sys
import tarfile
import tempfile
import urllib.error
import urllib.request
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import zstandard

_FETCHED_TOGETHER = 60  # a client's start costs more than a download
_CLIENTS_AT_ONCE = 6


@dataclass(frozen=True)
class Package:
    registry: str  # debian, conda, pypi or npm
    name: str
    version: str
    platform: str  # "suite/architecture", "subdir/build" or a wheel's tag; npm has none
    sha256: str = ""  # of the archive; pin.py fills it in

    def __str__(self) -> str:
        return re.sub(r"[^\w.+-]", "_", f"{self.registry}-{self.name}-{self.version}-{self.platform}")

    @classmethod
    def of(cls, row: dict[str, str]) -> Package:
        return cls(row["registry"], row["package"], row["version"], row["platform"], row.get("sha256") or "")

    def archive(self, work: Path) -> Path:
        return work / "archives" / str(self)


def checksum_of(archive: Path) -> str:
    with archive.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def members(package: Package, pattern: str, work: Path) -> Iterator[tuple[str, bytes]]:
    """The name and bytes of each plain file in the package whose name holds a match of `pattern`."""
    if not package.archive(work).exists():
        _fetch_together([package], work)
    if checksum_of(package.archive(work)) != package.sha256:
        raise OSError(f"{package} is not the archive that was pinned")
    yield from _unpacked(package.archive(work), re.compile(pattern))


def fetch_all(packages: Iterable[Package], work: Path) -> dict[Package, str]:
    """Fetch those that `work` lacks. Gives the reason for each that could not be had."""
    missing = [package for package in dict.fromkeys(packages) if not package.archive(work).exists()]
    failures: dict[Package, str] = {}
    with ThreadPoolExecutor(_CLIENTS_AT_ONCE) as pool:
        for failed in pool.map(partial(_fetch_by_halves, work=work), _batches(missing)):
            failures |= failed
    return failures


def _batches(packages: list[Package]) -> Iterator[list[Package]]:
    """One call of a client takes one platform, and one version of a package."""
    groups, versions_met = defaultdict(list), Counter()
    for package in packages:
        place = package.registry, package.platform
        groups[place, versions_met[place, package.name]].append(package)
        versions_met[place, package.name] += 1
    for group in groups.values():
        yield from (group[start : start + _FETCHED_TOGETHER] for start in range(0, len(group), _FETCHED_TOGETHER))


def _fetch_by_halves(packages: list[Package], work: Path) -> dict[Package, str]:
    try:
        _fetch_together(packages, work)
    except OSError as error:
        if len(packages) == 1:
            return {packages[0]: str(error)}
        return _fetch_by_halves(packages[::2], work) | _fetch_by_halves(packages[1::2], work)
    return {}


def _fetch_together(packages: list[Package], work: Path) -> None:
    fetch = {"debian": _from_debian, "conda": _from_conda, "pypi": _from_pypi, "npm": _from_npm}[packages[0].registry]
    (work / "archives").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=work) as folder:
        for package, file in zip(packages, fetch(packages, Path(folder), work), strict=True):
            file.rename(package.archive(work))


def run(*command: str | Path, cwd: Path | None = None) -> bytes:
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
            mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").decode().split()
            (state / "sources.list").write_text(f"deb {mirrors[0]} {suite} main\n")
            run("apt-get", "-qq", *options, "update")
            (state / "updated").touch()
    return options


def _from_debian(packages: list[Package], folder: Path, work: Path) -> list[Path]:
    wanted = [f"{package.name}={package.version}" for package in packages]
    run("apt-get", "-qq", *apt_options(packages[0].platform, work), "download", *wanted, cwd=folder)
    files = {file.name.partition("_")[0]: file for file in folder.glob("*.deb")}
    return [files[package.name] for package in packages]


@cache
def _conda_channel() -> str:
    """Where micromamba is set up to find conda-forge. Asking it for each package would take seconds."""
    found = run("micromamba", "search", "--json", "-c", "conda-forge", "zlib")
    return json.loads(found)["result"]["pkgs"][0]["url"].rsplit("/", 2)[0]


def _from_conda(packages: list[Package], folder: Path, work: Path) -> list[Path]:
    for package in packages:
        subdir, build = package.platform.split("/")
        stem = f"{_conda_channel()}/{subdir}/{package.name}-{package.version}-{build}"
        try:
            urllib.request.urlretrieve(f"{stem}.conda", folder / package.name)
        except urllib.error.HTTPError:  # older builds come only in the older format
            urllib.request.urlretrieve(f"{stem}.tar.bz2", folder / package.name)
    return [folder / package.name for package in packages]


def _from_pypi(packages: list[Package], folder: Path, work: Path) -> list[Path]:
    python, abi, platform = packages[0].platform.split("-")
    wanted = [f"--python-version={python[2:] if python.startswith('cp') else '3.11'}", f"--abi={abi}"]
    wanted += ["--implementation=cp", f"--platform={platform}", "--ignore-requires-python"]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    run(*pip, *wanted, "--", *(f"{package.name}=={package.version}" for package in packages), cwd=folder)

    def normalised(name: str) -> str:
        return re.sub(r"[-_.]+", "_", name).lower()

    files = {normalised(file.name.partition("-")[0]): file for file in folder.glob("*.whl")}
    return [files[normalised(package.name)] for package in packages]


def _from_npm(packages: list[Package], folder: Path, work: Path) -> list[Path]:
    wanted = [f"{package.name}@{package.version}" for package in packages]
    names = run("npm", "pack", "--ignore-scripts", "--loglevel=error", "--", *wanted, cwd=folder)
    return [folder / name for name in names.decode().split()]


def _unpacked(archive: Path, pattern: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    with archive.open("rb") as file:
        magic = file.peek(8)
        if magic.startswith(b"!<arch>"):
            yield from _from_deb(archive, pattern)
        elif not magic.startswith(b"PK"):
            yield from from_tar(file, pattern)
        elif archive.name.startswith("conda-"):
            with zipfile.ZipFile(file) as outer:
                content = outer.open(next(name for name in outer.namelist() if name.startswith("pkg-")))
                yield from from_tar(zstandard.ZstdDecompressor().stream_reader(content), pattern)
        else:
            with zipfile.ZipFile(file) as wheel:
                yield from ((name, wheel.read(name)) for name in wheel.namelist() if pattern.search(name))


def _from_deb(archive: Path, pattern: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    yield from from_tar(io.BytesIO(run("dpkg-deb", "--fsys-tarfile", archive)), pattern, mode="r:")


def from_tar(stream, pattern: re.Pattern[str], mode: str = "r|*") -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=stream, mode=mode, bufsize=1 << 16) as tar:
        for member in tar:
            if member.isfile() and pattern.search(member.name):
                yield member.name, tar.extractfile(member).read()
