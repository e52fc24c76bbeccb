"""The default for tables, traces and graphs beside the protocols' baselines: its ranking, its verdicts and its cost.

python benchmarks/default_accuracy.py DATA RESULTS.jsonl [--tasks ...] [--seeds ...]

In the task `mlran-by-time`, the latest quarter of the distinct ransomware rows is tested, the others train with their
dates, and a third of the families are withheld. It has no baselines. A rerun resumes from RESULTS.jsonl.
"""

import argparse
import gzip
import json
import sys
import time
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from protocols import score, tasks
from sklearn.metrics import roc_auc_score

TASKS = ["big2015", "big2015-opcodes", "mlran", "cs181", "malnet", "malapi2019"]
BY_TIME = "mlran-by-time"
BASELINES = ["nearest", "forest"]
FIRST_CALLS = 5000  # of each malapi2019 trace: the baselines take minutes over the few with a million


@cache
def read_malapi(data):
    with gzip.open(data / "malapi2019" / "traces.jsonl.gz", "rt") as lines:
        rows = [row | {"calls": list(map(sys.intern, row["calls"][:FIRST_CALLS]))} for row in map(json.loads, lines)]
    return [row["calls"] for row in rows], *(np.array([row[key] for row in rows]) for key in ("family", "dup_group"))


def split_of(data, task, seed):
    return tasks.split_by_class(*read_malapi(data), seed) if task == "malapi2019" else tasks.TASKS[task](data, seed)


def split_by_time(data, seed):
    """The split, and the dates of its training rows."""
    table = pd.read_csv(data / "mlran" / "features.csv.gz").query("family != 'goodware'")
    table = table.sort_values("date", kind="stable").drop_duplicates("dup_group")
    is_late = table.date >= table.date.iloc[len(table) * 3 // 4]
    families = np.random.default_rng(seed).permutation(sorted(set(table.family)))
    train, test = table[~is_late & table.family.isin(families[len(families) // 3 :])], table[is_late]
    x_train, x_test = (part.iloc[:, 4:].to_numpy(np.float32) for part in (train, test))
    return tasks.Split(x_train, train.family.to_numpy(str), x_test, test.family.to_numpy(str)), train.date


def figures(name, split, dates):
    """score.py times by the wall clock, so CPU seconds are taken here."""
    model, start = score.build(name), time.process_time()
    model.fit(split.x_train, split.y_train, **({} if dates is None else {"dates": dates}))
    fitted = time.process_time()
    novelty = model.novelty_score(split.x_test)
    row = {"fit_cpu_s": fitted - start, "score_cpu_ms": 1000 * (time.process_time() - fitted) / len(novelty)}
    row["auroc"] = roc_auc_score(split.is_unknown, novelty)
    return row | verdict_counts(model, split) if name == "default" else row


def verdict_counts(model, split):
    verdicts = pd.DataFrame(verdict.record() for verdict in model.classify(split.x_test))
    known, strangers = verdicts[~split.is_unknown], verdicts[split.is_unknown]
    is_named = known.verdict == "known"
    return {
        "samples": len(known),
        "rejected": (known.verdict == "unknown").sum(),
        "ambiguous": (known.verdict == "ambiguous").sum(),
        "named": is_named.sum(),
        "wrong": (is_named & (known.family != split.y_test[~split.is_unknown])).sum(),
        "strangers_accepted": (strangers.verdict != "unknown").mean(),
        "strangers_named": (strangers.verdict == "known").mean(),
    }


def ranking_table(rows):
    """The error ratio is the default's 1 - AUROC over that of the baseline that is better on the task."""
    by_seed = rows.pivot_table("auroc", ["task", "seed"], "model").reindex(columns=["default", *BASELINES])
    table = by_seed.groupby("task").mean()
    for task, means in table.dropna().iterrows():
        rival, seeds = means[BASELINES].idxmax(), by_seed.loc[task]
        table.loc[task, "error ratio"] = (1 - means.default) / (1 - means[rival])
        table.loc[task, "seeds won"] = (seeds.default > seeds[rival]).sum()
    if "error ratio" in table:
        table.loc["geometric mean", "error ratio"] = np.exp(np.log(table["error ratio"]).mean())
    return table


def verdict_table(rows):
    """Counts are summed over the seeds."""
    runs = rows[rows.model == "default"].drop(columns="model").set_index("task")
    sums, means = runs.groupby("task").sum(), runs.groupby("task").mean()
    return pd.DataFrame(
        {
            "rejected": sums.rejected / sums.samples,
            "ambiguous": sums.ambiguous / sums.samples,
            "names": sums.named,
            "wrong": sums.wrong / sums.named,
            "in the worst seed": (runs.wrong / runs.named).groupby("task").max(),
            "strangers known": means.strangers_named,
            "known or ambiguous": means.strangers_accepted,
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("results", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=[*TASKS, BY_TIME], default=[*TASKS, BY_TIME])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    parser.add_argument("--baselines", nargs="*", choices=BASELINES, default=BASELINES)
    args = parser.parse_args()
    args.results.touch()
    done = {(row["task"], row["seed"], row["model"]) for row in map(json.loads, args.results.read_text().splitlines())}
    for seed, task in product(args.seeds, args.tasks):
        wanted = ["default"] if task == BY_TIME else ["default", *args.baselines]
        if not (names := [name for name in wanted if (task, seed, name) not in done]):
            continue
        split, dates = split_by_time(args.data, seed) if task == BY_TIME else (split_of(args.data, task, seed), None)
        for name in names:
            row = {"task": task, "seed": seed, "model": name} | figures(name, split, dates)
            with args.results.open("a") as results:
                print(json.dumps(row, default=float), file=results)
    rows = pd.read_json(args.results, lines=True)
    rows = rows[rows.task.isin(args.tasks) & rows.seed.isin(args.seeds)]
    costs = rows.pivot_table(["fit_cpu_s", "score_cpu_ms"], "task", "model", "median")
    for table in (ranking_table(rows), verdict_table(rows), costs):
        print(table.round(4).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
