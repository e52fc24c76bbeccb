"""The lists of benign programs that the protocols use. Each row names a public package and a file in it."""

from __future__ import annotations

import csv
from pathlib import Path

Row = dict[str, str]

MODULES = Path(__file__).with_name("modules.csv")
EXECUTABLES = Path(__file__).with_name("executables.csv")
WINDOWS_RUNTIMES = Path(__file__).with_name("windows-runtimes.csv")
DEBIAN_RUNTIMES = Path(__file__).with_name("debian-runtimes.csv")
CROWD = Path(__file__).with_name("crowd.csv")
PROCESSORS = Path(__file__).with_name("processors.csv")


def read_manifest(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, restval=""))


def path_of(row: Row, corpus: Path) -> Path:
    """Where a module or an executable is stored."""
    return corpus / row["family"] / f"{row['version_rank']}_{row['format']}_{row['sha256'][:12]}.bin"
