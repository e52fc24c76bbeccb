"""Score the kinsift command, with default settings, on programs inside runtimes, wrappers and containers.

python -m benchmarks.protocols.feed ARCHIVE
A test file is right when the families named on its line and its members' lines (`file!member`) are just the expected
one, or none for a stranger. A carrier must not itself get the name of what it carries, unless it is a packed copy.
"""

from __future__ import annotations

import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd

from .programs import kinsift


def measure(archive: Path) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive) as tar:
        work = Path(folder)
        tar.extractall(work, filter="data")
        kinsift("train", work / "train", "-o", work / "model")
        lines = kinsift("classify", work / "model", work / "test", "--format", "jsonl")
        table = pd.read_csv(work / "expected.csv", keep_default_na=False)
    named = [(line["id"].removeprefix(f"{work}/test/"), line["family"]) for line in lines if line["verdict"] == "known"]
    table["got"] = [" ".join(sorted({family for id, family in named if id.split("!")[0] == f})) for f in table.file]
    carrier = (table.group == "container") & ~table.file.str.match(r"carried-upx(?!-in)")
    table["right"] = (table.got == table.family) & ~(carrier & table.file.isin(dict(named)))
    return table


if __name__ == "__main__":
    result = measure(Path(sys.argv[1]))
    print(result[~result.right].to_string(index=False), end="\n\n")
    print(
        result.groupby(["group", result.family.ne("").map({True: "relatives", False: "strangers"})]).right.agg(
            ["sum", "size"]
        )
    )
    sys.exit(not result.right.all())
