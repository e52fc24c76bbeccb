"""Score the kinsift command on real programs whose runtime only one known family holds.

python -m benchmarks.protocols.runtimes CORPUS -- --views code,imports
Arguments after -- go to `kinsift train`. Each round trains on the Debian 11 build of one program of each runtime. It
tests their Debian 13 builds, and both builds of all the others, which are strangers. crowd.py fetches the files.
"""

from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path

import pandas as pd

from .crowd import TESTED, TRAINED, fetch
from .manifests import DEBIAN_RUNTIMES, Row, read_manifest
from .programs import by_name, kinsift, own_and_train_arguments

ROUNDS = 4


def verdicts(table: pd.DataFrame, known: list[str], corpus: Path, train_args: list[str]) -> pd.DataFrame:
    tested = pd.concat([table.assign(suite=TESTED), table[~table.family.isin(known)].assign(suite=TRAINED)])
    files = tested.family + "." + tested.suite
    with tempfile.TemporaryDirectory(dir=corpus.parent) as folder:
        work = Path(folder)
        for family in known:
            (work / "train" / family).mkdir(parents=True)
            os.link(corpus / f"{family}.{TRAINED}", work / "train" / family / "sample")
        kinsift("train", work / "train", "-o", work / "model", "--seed", 0, *train_args)
        got = by_name(kinsift("classify", work / "model", *(corpus / f for f in files), "--format", "jsonl")).loc[files]
    return tested.assign(unknown=~tested.family.isin(known), name=got.family.to_numpy(), score=got.score.to_numpy())


def every_round(rows: list[Row], corpus: Path, train_args: list[str]) -> pd.DataFrame:
    for suite in (TRAINED, TESTED):
        fetch(rows, suite, corpus)
    table = pd.DataFrame(rows)
    groups = [list(families) for _, families in table.groupby("runtime").family]
    return pd.concat(verdicts(table, [g[k % len(g)] for g in groups], corpus, train_args) for k in range(ROUNDS))


def figures(tested: pd.DataFrame) -> pd.DataFrame:
    """For each runtime, and for all."""
    parts = [*tested.groupby("runtime"), ("all", tested)]
    return pd.DataFrame(
        {
            runtime: {
                "known_named_rightly": (part.name == part.family)[~part.unknown].mean(),
                "unknown_named": part.name.notna()[part.unknown].mean(),
            }
            for runtime, part in parts
        }
    ).T


def main() -> None:
    own, train_args = own_and_train_arguments()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--each", type=Path, help="write every verdict to this CSV file")
    args = parser.parse_args(own)
    tested = every_round(read_manifest(DEBIAN_RUNTIMES), args.corpus.resolve(), train_args)
    if args.each:
        tested.to_csv(args.each, index=False)
    print(figures(tested).round(3).to_string())


if __name__ == "__main__":
    main()
