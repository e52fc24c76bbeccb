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
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from kinsift.kinship.judge.facts import FACTS
from kinsift.kinship.judge.judge import KIN_CHANCE, NAMING_SIMILARITY, WEIGHTS, Judge
from kinsift.kinship.judge.trees import Trees

MODELS, MODELS_IN_A_FILE = 400, 50
DEPTH = 6
FOLDS = 4
BOOSTING = {
    "max_iter": 300,
    "learning_rate": 0.08,
    "max_depth": DEPTH,
    "max_leaf_nodes": 24,
    "min_samples_leaf": 40,
    "l2_regularization": 5,
    "max_features": 0.15,
    "max_bins": 63,
    "early_stopping": False,
    "random_state": 0,
}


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


def boosted(pairs: pd.DataFrame) -> HistGradientBoostingClassifier:
    judged = pairs[pairs.is_judged]
    return HistGradientBoostingClassifier(**BOOSTING).fit(judged[list(FACTS)].to_numpy(), judged.is_kin)


def unseen_log_odds(pairs: pd.DataFrame) -> np.ndarray:
    """Each pair's, from trees that saw nothing on its query's base. Plain C programs are held out by family."""

    def fold_of(base: str, family: str) -> int:
        return RUNTIMES.index(base) if base in RUNTIMES else zlib.crc32((family if base == "c" else base).encode())

    folds = [
        np.array(list(map(fold_of, pairs[f"{side}_base"], pairs[f"{side}_family"]))) % FOLDS
        for side in ("query", "known")
    ]
    log_odds = np.full(len(pairs), np.nan)
    for fold in range(FOLDS):
        tested = (folds[0] == fold) & pairs.is_judged
        model = boosted(pairs[(folds[0] != fold) & (folds[1] != fold)])
        log_odds[tested] = model.decision_function(pairs.loc[tested, list(FACTS)].to_numpy())
    return log_odds


def as_trees(model: HistGradientBoostingClassifier, slope: float = 1, intercept: float = 0) -> Trees:
    """Whose log-odds are `slope` times the model's, plus `intercept`."""
    forks, count = 2**DEPTH - 1, len(model._predictors)
    entries, thresholds = np.zeros((count, forks), np.int16), np.zeros((count, forks), np.float32)
    leaves = np.zeros((count, forks + 1))
    for tree, (predictor,) in enumerate(model._predictors):
        nodes = [predictor.nodes[0]]
        for place in range(forks):
            node = nodes[place]
            # A leaf above the last level is handed down both ways.
            nodes += [node, node] if node["is_leaf"] else [predictor.nodes[node[side]] for side in ("left", "right")]
            entries[tree, place] = node["feature_idx"] + len(FACTS) * (not node["missing_go_to_left"])
            thresholds[tree, place] = min(node["num_threshold"], np.finfo(np.float32).max)
        leaves[tree] = [slope * node["value"] for node in nodes[forks:]]
    leaves[0] += slope * model._baseline_prediction.item() + intercept
    return Trees(entries, thresholds, leaves.astype(np.float32))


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
    """Platt's slope and intercept, from bases that the trees have not seen. It also fills in each pair's `chance`."""
    cached = work / "pairs" / "unseen.npy"
    if not cached.exists():
        np.save(cached, unseen_log_odds(pairs))
    log_odds = np.load(cached)
    platt = LogisticRegression().fit(log_odds[pairs.is_judged, None], pairs.is_kin[pairs.is_judged])
    slope, intercept = platt.coef_.item(), platt.intercept_.item()
    pairs["chance"] = expit(slope * log_odds + intercept)
    return slope, intercept


def fitted_judge(pairs: pd.DataFrame, work: Path, without: str = "") -> Judge:
    """Its trees see no program on the base `without`."""
    slope, intercept = calibration(pairs, work)
    table = rates(pairs)
    # Hard strangers are those on a base that would get most of them a name by similarity.
    is_hard = table["similarity", "strangers"] > 0.5
    strangers_named = round(float(table["judge", "strangers"][is_hard].mean()), 3)
    model = boosted(pairs[(pairs.query_base != without) & (pairs.known_base != without)])
    return Judge(as_trees(model, slope, intercept), strangers_named)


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
