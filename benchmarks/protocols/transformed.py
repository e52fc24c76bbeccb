"""Score the kinsift command on benign programs that went through one public shrinker, compiler or protector.

python -m benchmarks.protocols.transformed ARCHIVE
The archive holds TOOL/PROGRAM/first, and `second` where another build of that program can be recognised at all. Each
program's first build in turn is a family, beside the two unrelated ones in `other`. The other programs of that tool
are strangers. A name on any member's line counts for the file.
"""

from __future__ import annotations

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd

from .programs import kinsift


def one_round(program: Path, other: Path, work: Path) -> list[dict]:
    shutil.copytree(other, work / "train")
    (work / "train" / program.name).mkdir()
    shutil.copy(program / "first", work / "train" / program.name)
    kinsift("train", work / "train", "-o", work / "model")
    tested = [file for file in program.parent.glob("*/first") if file.parent != program] + [*program.glob("second")]
    lines = kinsift("classify", work / "model", *tested, "--format", "jsonl")
    rows = []
    for file in tested:
        names = {
            line["family"] for line in lines if line["id"].split("!")[0] == str(file) and line["verdict"] == "known"
        }
        stranger = file.parent != program
        rows.append(
            {
                "tool": program.parent.name,
                "stranger": stranger,
                "right": names == (set() if stranger else {program.name}),
            }
        )
    return rows


def measure(archive: Path) -> pd.DataFrame:
    """For each tool and for all, how many relatives and strangers were tested, and how many were right."""
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive) as tar:
        root = Path(folder)
        tar.extractall(root / "set", filter="data")
        programs = sorted(file.parent for file in root.glob("set/*/*/first"))
        rounds = [one_round(program, root / "set/other", root / str(n)) for n, program in enumerate(programs)]
    table = pd.DataFrame([row for rows in rounds for row in rows])
    table = pd.concat([table, table.assign(tool="all")])
    return table.groupby(["tool", table.stranger.map({True: "strangers", False: "relatives"})]).right.agg(
        ["sum", "size"]
    )


if __name__ == "__main__":
    print(measure(Path(sys.argv[1])).to_string())
