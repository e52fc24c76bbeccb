"""Statically linked programs, trained on one processor and named on the others: benchmarks/static_builds.py WORK

WORK is the folder of scripts/encoder/train.py. The programs are Debian's. Half of them train, by their code alone, and
the other half are strangers on the same C library; then the halves change places.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

sys.path.append(str(Path(__file__).parents[1] / "scripts" / "encoder"))
from builds import read_builds

TRAINED = "bookworm/amd64"


def kinsift(*arguments):
    return subprocess.run([sys.executable, "-m", "kinsift", *arguments], capture_output=True, check=True).stdout


def verdicts(builds, known, work):
    tested = [build for build in builds if build.package.platform != TRAINED or build.project not in known]
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        folder = Path(scratch)
        for build in set(builds) - set(tested):
            (folder / "train" / build.project).mkdir(parents=True)
            os.link(build.file(work), folder / "train" / build.project / "sample")
        kinsift("train", folder / "train", "-o", folder / "model", "--views", "code")
        lines = kinsift("classify", folder / "model", *(build.file(work) for build in tested), "--format", "jsonl")
    found = {Path(line["id"]).name: line for line in map(json.loads, lines.splitlines())}
    for build in tested:
        line = found[str(build.package)]
        is_named = line["verdict"] == "known"
        yield {
            "program": build.project,
            "processor": build.package.platform.split("/")[1],
            "known": build.project in known,
            "named": is_named,
            "rightly": is_named and line["nearest"] == build.project,
            "score": line["score"],
        }


def main():
    work, builds = Path(sys.argv[1]).resolve(), read_builds("static")
    projects = sorted({build.project for build in builds})
    table = pd.DataFrame(row for known in (projects[::2], projects[1::2]) for row in verdicts(builds, known, work))
    print(table.pivot_table("score", ["known", "program"], "processor").round(2).to_string())
    known, strangers = table[table.known], table[~table.known]
    print(f"known, named rightly: {known.rightly.sum()} of {len(known)}")
    print(f"strangers named: {strangers.named.sum()} of {len(strangers)}")


if __name__ == "__main__":
    main()
