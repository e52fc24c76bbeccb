"""Fit the judge of pairs, and write it into the package.

    python scripts/judge/fit.py WORK

It fetches the builds of debian.csv and wheels.csv, reads them, derives more, and draws the pairs. Each step is kept in
WORK, so a second run goes on where the first stopped. It prints how the judge does on bases that it has not seen.
"""

from __future__ import annotations

import argparse
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from fetch import fetch
from pairs import RUNTIMES, Drawer
from rows import Corpus
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from training import Settings, scaling_of, trained

from kinsift.kinship.judge.facts import FACTS
from kinsift.kinship.judge.judge import KIN_CHANCE, NAMING_SIMILARITY, WEIGHTS, Judge, faintness

MODELS, MODELS_IN_A_FILE = 800, 50
FOLDS = 4
SETTINGS = Settings()
REAL_STRANGERS_WEIGHT = 2.5  # the derived ones far outnumber them
PRIOR_ODDS = 1.25  # derived strangers outnumber the real ones, so the real pairs are kin more often


def drawn_pairs(work: Path) -> pd.DataFrame:
    paths = {first: work / "pairs" / f"{first}.pickle" for first in range(0, MODELS, MODELS_IN_A_FILE)}
    if missing := [first for first, path in paths.items() if not path.exists()]:
        fetch(work)
        drawer = Drawer(Corpus(work).rows())
        (work / "pairs").mkdir(exist_ok=True)
        for first in missing:
            partial = paths[first].with_suffix(".part")
            pd.concat(map(drawer.pairs, range(first, first + MODELS_IN_A_FILE))).to_pickle(partial)
            partial.rename(paths[first])
    return pd.concat(map(pd.read_pickle, paths.values()), ignore_index=True)


def facts_of(pairs: pd.DataFrame) -> np.ndarray:
    return pairs[list(FACTS)].to_numpy(np.float32)


def uncalibrated(pairs: pd.DataFrame, settings: Settings) -> Judge:
    pairs = pairs[pairs.is_judged]
    facts = facts_of(pairs)
    scaling = scaling_of(facts[::5])
    is_real = (pairs.query_kind == "real") & (pairs.known_kind == "real")
    weights = np.where(is_real & ~pairs.is_kin, REAL_STRANGERS_WEIGHT, 1)
    return Judge(scaling, trained(scaling.inputs(facts), pairs.is_kin.to_numpy(), weights, settings), np.nan)


def unseen_log_odds(pairs: pd.DataFrame, settings: Settings = SETTINGS) -> np.ndarray:
    """Each pair's, from networks that saw nothing on its query's base. Plain C programs are held out by family."""

    def fold_of(base: str, family: str) -> int:
        return RUNTIMES.index(base) if base in RUNTIMES else zlib.crc32((family if base == "c" else base).encode())

    folds = [
        np.array(list(map(fold_of, pairs[f"{side}_base"], pairs[f"{side}_family"]))) % FOLDS
        for side in ("query", "known")
    ]
    log_odds = np.full(len(pairs), np.nan)
    for fold in range(FOLDS):
        tested = (folds[0] == fold) & pairs.is_judged
        judge = uncalibrated(pairs[(folds[0] != fold) & (folds[1] != fold)], settings)
        log_odds[tested] = judge.log_odds(facts_of(pairs[tested]))
    return log_odds


def rates(pairs: pd.DataFrame) -> pd.DataFrame:
    """The shares that are named by the similarity alone and by the judge, among real builds on one base."""
    is_real = pairs.query_kind.isin(["real", "linked"]) & pairs.known_kind.isin(["real", "linked"])
    pairs = pairs[
        is_real & (pairs.query_base == pairs.known_base) & ~pairs.is_old & pairs.views.str.contains("strings")
    ]
    by_similarity = pairs.weighted >= NAMING_SIMILARITY
    named = pd.DataFrame(
        {"similarity": by_similarity, "judge": by_similarity.mask(pairs.is_judged, pairs.chance >= KIN_CHANCE)}
    )
    base = pairs.query_base.where(pairs.query_base.isin([*RUNTIMES, "c"]), "a library")
    sides = pairs.is_kin.map({True: "relatives", False: "strangers"})
    return named.groupby([pairs.is_blind, base, sides]).mean().unstack()


def calibration(pairs: pd.DataFrame, work: Path) -> tuple[float, float]:
    """Platt's slope and intercept, from bases that the networks have not seen. It fills in each pair's `chance`."""
    cached = work / "pairs" / "unseen.npy"
    if not cached.exists():
        np.save(cached, unseen_log_odds(pairs))
    log_odds = np.load(cached)
    platt = LogisticRegression().fit(log_odds[pairs.is_judged, None], pairs.is_kin[pairs.is_judged])
    slope = platt.coef_.item()
    intercept = platt.intercept_.item() + np.log(PRIOR_ODDS)
    pairs["chance"] = expit(slope * log_odds + intercept + faintness(pairs.weighted.to_numpy()))
    return slope, intercept


def fitted_judge(pairs: pd.DataFrame, work: Path, without: str = "") -> Judge:
    """Its networks see no program on the base `without`."""
    slope, intercept = calibration(pairs, work)
    table = rates(pairs)
    # Hard strangers are those on a base that would get most of them a name by similarity.
    is_hard = table["similarity", "strangers"] > 0.5
    strangers_named = round(float(table["judge", "strangers"][is_hard].mean()), 3)
    judge = uncalibrated(pairs[(pairs.query_base != without) & (pairs.known_base != without)], SETTINGS)
    networks = judge.networks
    last = {"last_weights": slope * networks.last_weights, "last_biases": slope * networks.last_biases + intercept}
    return Judge(judge.scaling, networks._replace(**last), strangers_named)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    work = parser.parse_args().work
    pairs = drawn_pairs(work)
    judge = fitted_judge(pairs, work)
    judge.write(WEIGHTS)
    print(f"{len(pairs)} pairs, {pairs.is_kin.sum()} of them kin. Named, on bases that were not seen:")
    print(rates(pairs).round(3).to_string())
    print(f"hard strangers named: {judge.strangers_named}")
    bands = pd.cut(pairs.chance, [0, 0.01, 0.1, 1 / 3, 2 / 3, 0.9, 0.99, 1]).rename("band")
    print(pairs.groupby(bands, observed=True)[["chance", "is_kin"]].mean().round(3).to_string())


if __name__ == "__main__":
    main()
