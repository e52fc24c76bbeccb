"""Names on a runtime that kinsift has never met: the figure that says how it will do on a criminal's library.

    blind.py WORK --debian CORPUS --windows CORPUS

The splits are those of protocols/runtimes.py and of protocols/executables.py's `lone`, and so are the two corpora. All
knowledge of common code is hidden, and no program's account of itself is read. Each runtime is judged by networks
that were fitted without any program on it. WORK is the folder of scripts/judge/fit.py, and is filled first if need be.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from protocols import crowd, executables, runtimes
from protocols.manifests import DEBIAN_RUNTIMES, WINDOWS_RUNTIMES, read_manifest

from kinsift.kinship.judge.judge import Judge
from kinsift.kinship.matching import comparison
from kinsift.kinship.matching.neighbours import TokenNeighbours
from kinsift.kinship.token_sets import TokenSet, as_rows
from kinsift.model.recipe import Recipe
from kinsift.openset.recognizer import Run, TrainingSet
from kinsift.programs.blindness import BLIND_VARIABLE
from kinsift.programs.read import read_program

sys.path.append(str(Path(__file__).parents[1] / "scripts" / "judge"))
from fit import drawn_pairs, fitted_judge
from rows import tokens_of

# The base in the judge's pairs that must go with each runtime. They hold no Zig, ATL or MFC.
BASES = {"ocaml": "ocaml", "haskell": "haskell", "lazarus": "pascal", "pascal": "pascal", "delphi": "pascal", "d": "d"}
LANGUAGES = "pascal,c++,d,nim,zig,rust,nativeaot"
SEEDS = range(10)


def debian_rounds(corpus: Path) -> Iterator[pd.DataFrame]:
    """Each is a table of files with their `family`, `runtime` and `path`, and whether each `trains`."""
    rows = read_manifest(DEBIAN_RUNTIMES)
    for suite in (crowd.TRAINED, crowd.TESTED):
        crowd.fetch(rows, suite, corpus)
    table = pd.concat(pd.DataFrame(rows).assign(suite=suite) for suite in (crowd.TRAINED, crowd.TESTED))
    table["path"] = [corpus / name for name in table.family + "." + table.suite]
    groups = [list(families) for _, families in pd.DataFrame(rows).groupby("runtime").family]
    for turn in range(runtimes.ROUNDS):
        known = [families[turn % len(families)] for families in groups]
        yield table.assign(trains=table.family.isin(known) & (table.suite == crowd.TRAINED))


def windows_rounds(corpus: Path) -> Iterator[pd.DataFrame]:
    for seed in SEEDS:
        table = executables.split(read_manifest(WINDOWS_RUNTIMES), "lone", seed)
        paths = [executables.masked(row, corpus) for row in table.to_dict("records")]
        yield table.assign(runtime=table.language, path=paths)


@cache
def blind_row(path: Path) -> TokenSet:
    return tokens_of(read_program(path.read_bytes()), is_blind=True)


def names(trained: pd.DataFrame, tested: pd.DataFrame, judge: Judge) -> np.ndarray:
    """The family that each tested file is given, or "" for none."""
    families, y = np.unique(trained.family, return_inverse=True)
    x, queries = (as_rows(*map(list, zip(*map(blind_row, each.path), strict=True))) for each in (trained, tested))
    data, recognizer = TrainingSet(x, y, np.arange(len(y))), TokenNeighbours()
    with mock.patch.object(comparison, "built_in_judge", lambda: judge):
        calibration = Recipe().calibrate(recognizer.fit(data, Run()), data)
        found = recognizer.recognize(queries)
    is_doubtful = (found.second >= 0) & (calibration.confidence(found) < calibration.least_confidence)
    is_named = (found.novelty <= calibration.threshold) & (found.runner_up < 0) & ~is_doubtful & ~found.undecidable
    return np.where(is_named, families[found.nearest], "")


def measure(rounds: Iterator[pd.DataFrame], judges: dict[str, Judge]) -> pd.DataFrame:
    parts = []
    for table in rounds:
        trained = table[table.trains]
        for runtime, tested in table[~table.trains].groupby("runtime"):
            given = names(trained, tested, judges[BASES.get(runtime, "d")])
            parts.append(
                tested.assign(unknown=~tested.family.isin(trained.family), name=np.where(given == "", None, given))
            )
    return runtimes.figures(pd.concat(parts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--debian", type=Path, required=True)
    parser.add_argument("--windows", type=Path, required=True)
    args = parser.parse_args()
    pairs = drawn_pairs(args.work)
    judges = {base: fitted_judge(pairs, args.work, without=base) for base in sorted(set(BASES.values()))}
    os.environ[BLIND_VARIABLE] = LANGUAGES
    for name, rounds in (("Debian", debian_rounds(args.debian)), ("Windows", windows_rounds(args.windows.resolve()))):
        print(f"\n{name}\n{measure(rounds, judges).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
