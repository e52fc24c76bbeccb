"""Debian's indexes and packages, through apt with lists of its own. Nothing is installed or run."""

from __future__ import annotations

import io
import re
import subprocess
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SIGNATURES = (b"\x7fELF", b"MZ", b"PK\3\4")


@dataclass(frozen=True)
class Archive:
    """One release for one processor. A release keeps only its last revision of a package, so it is the pin."""

    platform: str  # such as "bullseye/amd64"
    work: Path

    def records(self, index: str) -> Iterator[dict[str, str]]:
        """The one-line fields of each entry in the index "Packages" or "Sources"."""
        self._options()
        (path,) = (self._state / "lists").glob(f"*_{index}")
        for entry in path.read_text("utf-8").split("\n\n")[:-1]:
            yield dict(re.findall(r"^([\w-]+): (.*)$", entry, re.MULTILINE))

    def programs(self, packages: list[str]) -> Iterator[tuple[str, dict[str, bytes]]]:
        """Each package's name, and its programs, libraries and JARs by path."""
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["apt-get", "-qq", *self._options(), "download", *packages], cwd=folder, capture_output=True)
            for path in sorted(Path(folder).glob("*.deb")):
                yield path.name.split("_")[0], _programs(path)

    @property
    def _state(self) -> Path:
        return self.work / "apt" / self.platform.replace("/", "-")

    def _options(self) -> list[str]:
        suite, architecture = self.platform.split("/")
        settings = {
            "Dir::Etc::SourceList": self._state / "sources.list",
            "Dir::Etc::SourceParts": self._state / "none",
            "Dir::State::Lists": self._state / "lists",
            "Dir::State::Status": "/dev/null",
            "Dir::Cache": self._state,
            "Dir::Cache::pkgcache": self._state / "packages.bin",
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "Acquire::Languages": "none",
            "Acquire::GzipIndexes": "false",
        }
        options = [f"-o{name}={value}" for name, value in settings.items()]
        if not (self._state / "updated").exists():
            (self._state / "lists" / "partial").mkdir(parents=True, exist_ok=True)
            targets = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
            mirror = subprocess.check_output(targets, text=True).split()[0]
            kinds = ["deb", "deb-src"] if architecture == "amd64" else ["deb"]
            lines = [f"{kind} [trusted=yes] {mirror} {suite} main\n" for kind in kinds]
            (self._state / "sources.list").write_text("".join(lines))
            subprocess.run(["apt-get", "-qq", *options, "update"], check=True, capture_output=True)
            (self._state / "updated").touch()
        return options


def _programs(package: Path) -> dict[str, bytes]:
    files, modules = {}, {}
    with (
        subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as unpacking,
        tarfile.open(fileobj=unpacking.stdout, mode="r|", bufsize=1 << 16) as tar,
    ):
        for member in filter(tarfile.TarInfo.isfile, tar):
            data = tar.extractfile(member).read()
            if data.startswith(SIGNATURES):
                files[member.name] = data
            elif member.name.endswith(".py") and "dist-packages/" in member.name and "test" not in member.name:
                modules[member.name.partition("dist-packages/")[2]] = data
    return files or ({"app.pyz": _python_app(modules)} if modules else {})


def _python_app(modules: dict[str, bytes]) -> bytes:
    """Flat, so that the modules are the app's own and no library's."""
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as app:
        app.writestr("__main__.py", "import sys\nsys.exit()\n")
        for path, data in modules.items():
            app.writestr(f"own_{path.replace('/', '_')}", data)
    return zipped.getvalue()
