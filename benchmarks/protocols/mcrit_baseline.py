"""Score MCRIT on the protocol of programs.py. Needs mcrit==1.9.0, pandas and scikit-learn, and no database.

python -m benchmarks.protocols.mcrit_baseline MODULES
Every file is indexed and matched once; each seed then keeps only the matches to its training files.
"""

from __future__ import annotations

import argparse
import logging
import time
from pathlib import Path

import numpy as np
import pandas as pd
from mcrit.config.McritConfig import McritConfig
from mcrit.queue.LocalQueue import LocalQueue
from mcrit.Worker import Worker

from .manifests import MODULES, Row, read_manifest
from .programs import masked, split
from .score import ranking_figures
from .timing import classify_command, timed

# One file's functions: their shares of its matchable bytes, and their best score (0 to 1) in each file.
Matches = tuple[np.ndarray, np.ndarray]


def subset(rows: list[Row]) -> list[Row]:
    """Each family's six oldest 64-bit Windows files under 600 kB, ranked again from 0."""
    small = pd.DataFrame(row for row in rows if row["format"] == "pe64" and int(row["size"]) < 600_000)
    kept = small.astype({"version_rank": int}).sort_values(["family", "version_rank"]).groupby("family").head(6)
    return kept.assign(new_rank=kept.groupby("family").cumcount()).astype(str).to_dict("records")


def memory_worker() -> Worker:
    """It works in one process, without a database. The settings changed here do not affect matches."""
    logging.disable(logging.INFO)
    config = McritConfig()
    config.STORAGE_CONFIG.STORAGE_METHOD = "memory"
    config.STORAGE_CONFIG.STORAGE_DROP_DISASSEMBLY = True  # or each look-up copies it
    config.MINHASH_CONFIG.MINHASH_POOL_INDEXING = config.MINHASH_CONFIG.MINHASH_POOL_MATCHING = False
    return Worker(queue=LocalQueue(), config=config)


def index(rows: list[Row], corpus: Path) -> Worker:
    """Disassemble and index the files."""
    worker = memory_worker()
    for number, row in enumerate(rows):
        added = worker.addBinarySample(masked(row, corpus).read_bytes(), None, row["family"], None, False, None, None)
        assert added["sample_info"]["sample_id"] == number, f"{row['sha256']} repeats an earlier file"
    return worker


def percentages(matches: Matches, family: np.ndarray, train: np.ndarray) -> dict[str, np.ndarray]:
    """MCRIT's match percentages for each training file, had the index held only those files."""
    share, best = matches[0], matches[1][:, train]
    families = np.sum([best[:, family[train] == name].any(1) for name in set(family[train])], axis=0)
    divisor = np.where(families < 3, 1, 1 + np.floor(np.log2(families.clip(1))))  # its _get_family_adjustment
    return {
        "unweighted": 100 * share @ (best > 0),
        "score_weighted": 100 * share @ best,
        "frequency_weighted": 100 * (share / divisor) @ best,
    }


def match(worker: Worker, number: int, family: np.ndarray) -> Matches:
    """Match one file against the rest, and check that `percentages` gives the figures that MCRIT reports."""
    report = worker.getMatchesForSample(number)["matches"]
    functions = [f for f in report["functions"] if f["num_instructions"] >= worker.config.MINHASH_CONFIG.PICHASH_SIZE]
    size = np.array([f["num_bytes"] for f in functions], float)
    best = np.zeros((len(functions), len(family)))
    for scores, function in zip(best, functions, strict=True):
        for _, other, _, score, _ in function["matches"]:
            scores[other] = max(scores[other], score / 100)
    matches = size / size.sum(), best
    for form, ours in percentages(matches, family, np.ones(len(family), bool)).items():
        assert all(np.isclose(ours[s["sample_id"]], s["matched"]["percent"][form]) for s in report["samples"]), form
    return matches


def measure(rows: list[Row], matches: list[Matches], seed: int) -> pd.DataFrame:
    train, _, unknown = split([row | {"version_rank": row["new_rank"]} for row in rows], seed)
    family = np.array([row["family"] for row in rows])
    tested = [percentages(matches[i], family, train) for i in np.flatnonzero(~train)]
    figures = {}
    for form in tested[0]:
        percent = np.array([forms[form] for forms in tested])
        right = (family[train][percent.argmax(1)] == family[~train]) & percent.any(1)
        figures[form] = ranking_figures(-percent.max(1), right, unknown[~train])
    return pd.DataFrame(figures).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--manifest", type=Path, default=MODULES)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(20))
    args = parser.parse_args()
    rows = subset(read_manifest(args.manifest))
    family = np.array([row["family"] for row in rows])
    paths = [masked(row, args.corpus.resolve()) for row in rows]
    with classify_command(sorted(args.corpus.glob("*/*.bin"))[::10]) as classify:
        ours = timed(*classify, "--no-cache", *paths)[0] / len(rows)
    start = time.process_time()
    worker = index(rows, args.corpus.resolve())
    matches = [match(worker, number, family) for number in range(len(rows))]
    seconds = (time.process_time() - start) / len(rows)
    print(f"{len(rows)} files, {len(set(family))} families, {seconds:.2f} CPU seconds a file")
    print(f"kinsift classify --no-cache: {ours:.4f} CPU seconds a file, {seconds / ours:.0f}x")
    runs = pd.concat(measure(rows, matches, seed) for seed in args.seeds)
    print(runs.groupby(level=0, sort=False).agg(["mean", "std"]).round(4).to_string())


if __name__ == "__main__":
    main()
