"""Score the kinsift command on the fetched modules: old releases train, new ones and unseen families test.

python -m benchmarks.protocols.programs MODULES --seeds 0 1 2 -- --views code,imports
Arguments after -- go to `kinsift train`.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from .manifests import MODULES, Row, path_of, read_manifest
from .score import ranking_figures


def split(rows: list[Row], seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return masks over the rows: train, known test, unknown test."""
    names, family = np.unique([row["family"] for row in rows], return_inverse=True)
    rank = np.array([int(row["version_rank"]) for row in rows])
    ranks = np.array([rank[family == f].max() + 1 for f in range(len(names))])
    chosen = np.random.default_rng(seed).choice(len(names), round(len(names) / 3), replace=False)
    unknown = np.isin(family, chosen)
    older = rank < ranks[family] / 2
    return older & ~unknown, ~older & ~unknown, unknown


def blank(data: bytes, row: Row, exports: list[str]) -> bytes:
    """Zero the PDB path, export names, module and package names, and dotted versions."""
    module = Path(row["member"]).name.split(".")[0]
    names = {row["package"], row["family"], module.lstrip("_"), row["version"]}
    words = sorted((name for name in names if len(name) >= 3), key=lambda n: (-len(n), n))
    # A short name counts only as a word of its own: "read" must not damage "Thread".
    shapes = [(rb"%b" if len(w) > 4 else rb"(?-i:(?<![A-Za-z]))%b(?-i:(?![a-z]))", w) for w in words]
    own = b"|".join(shape % re.escape(w.encode(e)) for shape, w in shapes for e in ("ascii", "utf-16-le"))
    exported = {name.encode() for name in exports}

    def zeros(match: re.Match[bytes]) -> bytes:
        return bytes(len(match[0]))

    data = re.sub(rb"[!-~]{3,}", lambda m: zeros(m) if m[0] in exported else m[0], data)
    data = re.sub(rb"(?s)RSDS.{20}[^\0]{0,500}\.pdb", zeros, data)
    data = re.sub(own, zeros, data, flags=re.IGNORECASE)
    return re.sub(rb"\d+(?:\.\d+){2,}", zeros, data)


def masked(row: Row, corpus: Path) -> Path:
    """A copy of the file without its symbols or its own name, which would give its family away."""
    path = Path(f"{corpus}.masked") / row["sha256"]
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(".part")
        partial.write_bytes(path_of(row, corpus).read_bytes())
        if row["format"] == "elf64":
            subprocess.run(["strip", partial], check=True, capture_output=True)
        partial.write_bytes(blank(partial.read_bytes(), row, exports=[]))
        partial.replace(path)
    return path


def lay_out(rows: list[Row], train: np.ndarray, corpus: Path, work: Path) -> None:
    """Link the masked files to work/train/<family>/ and work/test/, named by the manifest's hash."""
    for row, trains in zip(rows, train, strict=True):
        folder = work / "train" / row["family"] if trains else work / "test"
        folder.mkdir(parents=True, exist_ok=True)
        os.link(masked(row, corpus), folder / row["sha256"])


def kinsift(*args: object) -> list[dict]:
    """Run the command and return the JSON lines that it prints, if asked for any."""
    done = subprocess.run(["kinsift", *map(str, args)], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stderr}\nkinsift {args[0]} exited with {done.returncode}")
    return [json.loads(line) for line in done.stdout.splitlines()] if "jsonl" in args else []


def by_name(lines: list[dict]) -> pd.DataFrame:
    return pd.DataFrame(lines, index=[Path(line["id"]).name for line in lines])


def measure(rows: list[Row], corpus: Path, seed: int, train_args: list[str]) -> dict[str, float]:
    train, _, unknown = split(rows, seed)
    with tempfile.TemporaryDirectory(dir=corpus.parent) as folder:
        work = Path(folder)
        lay_out(rows, train, corpus, work)
        kinsift("train", work / "train", "-o", work / "model", "--seed", 0, *train_args)
        lines = kinsift("classify", work / "model", work / "test", "--format", "jsonl")
    tested = pd.DataFrame(rows)[~train]
    got = by_name(lines).loc[tested.sha256]
    unknown = unknown[~train]
    score = got.score.to_numpy(float)
    score = np.nan_to_num(score, nan=np.nanmax(score) + 1)  # a file without a score counts as most novel
    right = got.nearest.to_numpy() == tested.family.to_numpy()
    named = (got.verdict == "known").to_numpy()
    return ranking_figures(score, right, unknown) | {
        "known_named_rightly": (named & right)[~unknown].mean(),
        "unknown_named": named[unknown].mean(),
    }


def own_and_train_arguments() -> tuple[list[str], list[str]]:
    """The script's arguments, and those after --."""
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    return sys.argv[1:cut], sys.argv[cut + 1 :]


def main() -> None:
    own, train_args = own_and_train_arguments()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--manifest", type=Path, default=MODULES)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(20))
    args = parser.parse_args(own)
    rows = read_manifest(args.manifest)
    runs = [measure(rows, args.corpus.resolve(), seed, train_args) for seed in args.seeds]
    print(pd.DataFrame(runs).agg(["mean", "std"]).round(4).to_string())


if __name__ == "__main__":
    main()
