"""Score the kinsift command on whole executables, in which runtime and libraries outweigh the family's own code.

python -m benchmarks.protocols.executables EXECUTABLES mixed --seeds 0 1 2 -- --views code,imports
Arguments after -- go to `kinsift train`. Older releases train and newer ones test, in each protocol:

  mixed   a third of each language's families are unknown
  lone    one family of each language is known, as in a small collection; all others are unknown
  ported  as mixed, but only Windows builds train and only the others test (.NET is left out)
"""

from __future__ import annotations

import argparse
import os
import random
import re
import string
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from .manifests import EXECUTABLES, Row, path_of, read_manifest
from .programs import by_name, kinsift, own_and_train_arguments
from .score import ranking_figures

PROTOCOLS = ("mixed", "lone", "ported")


def renamed(data: bytes, row: Row) -> bytes:
    """Respell the project's name, version and Go module path, differently in each file. No length changes."""
    names = {row["family"], row["family"].replace("-", "_"), Path(row["archive_member"]).stem, row["version"]}
    names |= {path.decode() for path in re.findall(rb"\nmod\t([!-~]{8,})\t", data)[:1]}
    words = sorted((name for name in names if len(name) >= 3), key=lambda name: (-len(name), name))
    # A short name counts only as a word of its own: "task" must not damage "Multitask".
    shapes = [(rb"%b" if len(w) > 4 else rb"(?-i:(?<![A-Za-z]))%b(?-i:(?![a-z]))", w) for w in words]
    own = b"|".join(shape % re.escape(w.encode(e)) for shape, w in shapes for e in ("ascii", "utf-16-le"))
    rng = random.Random(row["sha256"])
    letters, digits = "".join(rng.sample(string.ascii_lowercase, 26)), "".join(rng.sample(string.digits, 10))
    table = bytes.maketrans(
        (string.ascii_letters + string.digits).encode(), (letters + letters.upper() + digits).encode()
    )
    return re.sub(own, lambda match: match[0].translate(table), data, flags=re.IGNORECASE)


def masked(row: Row, corpus: Path) -> Path:
    """A copy of the file without its symbol table or its own name, which would give its family away."""
    path = Path(f"{corpus}.masked") / row["sha256"]
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(".part")
        partial.write_bytes(path_of(row, corpus).read_bytes())
        if row["format"] == "elf64":
            subprocess.run(["strip", partial], check=True, capture_output=True)
        partial.write_bytes(renamed(partial.read_bytes(), row))
        partial.replace(path)
    return path


def split(rows: list[Row], protocol: str, seed: int) -> pd.DataFrame:
    """The rows that take part, with the columns `trains` and `unknown`."""
    table, rng, known = pd.DataFrame(rows), np.random.default_rng(seed), []
    for _, families in table.groupby("language").family:
        names = rng.permutation(np.unique(families))
        known += [*names[: 1 if protocol == "lone" else round(len(names) * 2 / 3)]]
    rank = table.version_rank.astype(int)
    table["unknown"] = ~table.family.isin(known)
    table["trains"] = ~table.unknown & (rank < (rank.groupby(table.family).transform("max") + 1) / 2)
    if protocol == "ported":
        table = table[(table.language != "dotnet") & (table.trains == table.format.str.startswith("pe"))]
        table = table[table.unknown | table.family.isin(table.family[table.trains])]
    return table


def verdicts(rows: list[Row], corpus: Path, protocol: str, seed: int, train_args: list[str]) -> pd.DataFrame:
    table = split(rows, protocol, seed)
    with tempfile.TemporaryDirectory(dir=corpus.parent) as folder:
        work = Path(folder)
        for row in table.to_dict("records"):
            place = work / "train" / row["family"] if row["trains"] else work / "test"
            place.mkdir(parents=True, exist_ok=True)
            os.link(masked(row, corpus), place / row["sha256"])
        kinsift("train", work / "train", "-o", work / "model", "--seed", 0, *train_args)
        lines = kinsift("classify", work / "model", work / "test", "--format", "jsonl")
    tested = table[~table.trains]
    got = by_name(lines).loc[tested.sha256]
    score = got.score.to_numpy(float)
    return tested.assign(
        score=np.nan_to_num(score, nan=np.nanmax(score) + 1),  # a file without a score counts as most novel
        right=got.nearest.to_numpy() == tested.family.to_numpy(),
        named=(got.verdict == "known").to_numpy(),
    )


def figures(tested: pd.DataFrame) -> dict[str, float]:
    score, right, unknown, named = (tested[name].to_numpy() for name in ("score", "right", "unknown", "named"))
    return ranking_figures(score, right, unknown) | {
        "known_named_rightly": (named & right)[~unknown].mean(),
        "unknown_named": named[unknown].mean(),
    }


def measure(rows: list[Row], corpus: Path, protocol: str, seeds: list[int], train_args: list[str]) -> pd.DataFrame:
    """Means over the seeds, for all files and for each language."""
    runs = []
    for seed in seeds:
        tested = verdicts(rows, corpus, protocol, seed, train_args)
        parts = [("all", tested), *tested.groupby("language")]
        runs += [{"language": name} | figures(part) for name, part in parts if part.unknown.nunique() == 2]
    return pd.DataFrame(runs).groupby("language").mean()


def main() -> None:
    own, train_args = own_and_train_arguments()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--manifest", type=Path, default=EXECUTABLES)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("protocols", nargs="+", choices=PROTOCOLS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    args = parser.parse_args(own)
    for protocol in args.protocols:
        table = measure(read_manifest(args.manifest), args.corpus.resolve(), protocol, args.seeds, train_args)
        print(f"\n{protocol}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
