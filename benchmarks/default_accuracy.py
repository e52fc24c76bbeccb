"""The default for tables, traces and graphs beside the protocols' baselines, on their splits.

python benchmarks/default_accuracy.py DATA RESULTS.jsonl [--tasks ...] [--seeds ...] [--networks]

A rerun resumes from RESULTS.jsonl. --networks adds a cross-entropy network with and without MMF, alone
and as one more member of the default.
"""

import argparse
import gzip
import json
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from protocols import score, tasks
from sklearn.metrics import roc_auc_score

from kinsift import OpenSetClassifier

TASKS = ["big2015", "big2015-opcodes", "mlran", "cs181", "malnet", "malapi2019"]
BASELINES = ["nearest", "forest"]
LOSSES = ["ce", "ce+mmf"]
FIRST_CALLS = 5000  # of each malapi2019 trace: the baselines take minutes over the few with a million
NETWORK_STEPS, NETWORK_SHARE = 200, 0.2


@cache
def read_malapi(data):
    with gzip.open(data / "malapi2019" / "traces.jsonl.gz", "rt") as lines:
        rows = [row | {"calls": list(map(sys.intern, row["calls"][:FIRST_CALLS]))} for row in map(json.loads, lines)]
    return [row["calls"] for row in rows], *(np.array([row[key] for row in rows]) for key in ("family", "dup_group"))


def split_of(data, task, seed):
    return tasks.split_by_class(*read_malapi(data), seed) if task == "malapi2019" else tasks.TASKS[task](data, seed)


def figures(split, names):
    """Yield each model's figures. score.py times by the wall clock, so CPU seconds are taken here."""
    unknown, scores = split.is_unknown, {}
    for name in names:
        if name in LOSSES:
            model = OpenSetClassifier(loss=name, detector="knn", options={"steps": NETWORK_STEPS}, device="cpu")
        else:
            model = score.build(name)
        start = time.process_time()
        model.fit(split.x_train, split.y_train)
        fitted = time.process_time()
        judged = None if name in BASELINES else model.model_.judge(split.x_test)  # once, for all three answers
        scores[name] = judged.novelty if judged else model.novelty_score(split.x_test)
        row = {"fit_cpu_s": fitted - start, "score_cpu_ms": 1000 * (time.process_time() - fitted) / len(unknown)}
        nearest = model.classes_[judged.nearest] if judged else model.predict_nearest(split.x_test)
        row |= score.ranking_figures(scores[name], nearest == split.y_test, unknown)
        if name == "default":
            row |= {
                "known_rejected": judged.rejected[~unknown].mean(),
                "unknown_named": 1 - judged.rejected[unknown].mean(),
            }
        yield name, row
        if name in LOSSES:
            own = np.log(scores[name] + 0.02 * scores[name].mean())
            joined = scores["default"] / scores["default"].std() + NETWORK_SHARE * own / own.std()
            yield f"default with {name}", {"auroc": roc_auc_score(unknown, joined)}


def summarise(rows):
    means = rows.drop(columns="seed").groupby(["task", "model"], sort=False).mean()
    errors = 1 - means.auroc.unstack()
    ratios = errors.div(errors.reindex(columns=BASELINES).min(axis=1), axis=0)
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    print(means.round(4).to_string(), "\n\nError as a share of the better baseline's:", ratios.round(3).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("results", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    parser.add_argument("--models", nargs="+", default=["default", *BASELINES])
    parser.add_argument("--networks", action="store_true")
    args = parser.parse_args()
    args.results.touch()
    done = {(row["task"], row["seed"], row["model"]) for row in map(json.loads, args.results.read_text().splitlines())}
    for task in args.tasks:
        for seed in args.seeds:
            names = [name for name in args.models if (task, seed, name) not in done]
            if args.networks and (task, seed, LOSSES[-1]) not in done:
                names = list(dict.fromkeys(["default", *names, *LOSSES]))
            found = figures(split_of(args.data, task, seed), names) if names else []
            lines = [json.dumps({"task": task, "seed": seed, "model": name} | row) + "\n" for name, row in found]
            with args.results.open("a") as results:
                results.writelines(lines)
    rows = pd.read_json(args.results, lines=True).drop_duplicates(["task", "seed", "model"])
    summarise(rows[rows.task.isin(args.tasks) & rows.seed.isin(args.seeds)])


if __name__ == "__main__":
    main()
