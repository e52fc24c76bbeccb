"""How often the default's `known` verdicts are wrong, and how many samples it calls ambiguous instead.

python benchmarks/default_verdicts.py DATA RESULTS.jsonl [--tasks ...] [--seeds ...]

The tasks are those of default_accuracy.py, and MLRan by time. There the latest quarter of the distinct ransomware rows
is tested, the others train with their dates, and a third of the families are withheld. Counts are summed over the
seeds. A rerun resumes from RESULTS.jsonl.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from default_accuracy import TASKS, split_of
from protocols.tasks import Split
from sklearn.metrics import roc_auc_score

from kinsift import OpenSetClassifier

BY_TIME = "mlran-by-time"


def split_by_time(data, seed):
    table = pd.read_csv(data / "mlran" / "features.csv.gz").query("family != 'goodware'")
    table = table.sort_values("date", kind="stable").drop_duplicates("dup_group")
    is_late = table.date >= table.date.iloc[len(table) * 3 // 4]
    families = np.random.default_rng(seed).permutation(sorted(set(table.family)))
    train, test = table[~is_late & table.family.isin(families[len(families) // 3 :])], table[is_late]
    x_train, x_test = (part.iloc[:, 4:].to_numpy(np.float32) for part in (train, test))
    return Split(x_train, train.family.to_numpy(str), x_test, test.family.to_numpy(str)), train.date


def counts(split, dates):
    model = OpenSetClassifier().fit(split.x_train, split.y_train, **({} if dates is None else {"dates": dates}))
    inner = model.model_
    unguarded = inner.recognizer.recognize(inner.featurizer.transform(split.x_test)).novelty
    verdicts = pd.DataFrame(verdict.record() for verdict in model.classify(split.x_test))
    known, strangers = verdicts[~split.is_unknown], verdicts[split.is_unknown]
    is_named = known.verdict == "known"
    return {
        "auroc": roc_auc_score(split.is_unknown, verdicts.score),
        "auroc_unguarded": roc_auc_score(split.is_unknown, unguarded),
        "samples": len(known),
        "rejected": (known.verdict == "unknown").sum(),
        "ambiguous": (known.verdict == "ambiguous").sum(),
        "named": is_named.sum(),
        "wrong": (is_named & (known.family != split.y_test[~split.is_unknown])).sum(),
        "strangers_accepted": (strangers.verdict != "unknown").mean(),
        "strangers_named": (strangers.verdict == "known").mean(),
    }


def summary(runs):
    sums, means = runs.sum(), runs.mean()
    return {
        "auroc": means.auroc,
        "without the guard against far samples": means.auroc_unguarded,
        "rejected": sums.rejected / sums.samples,
        "ambiguous": sums.ambiguous / sums.samples,
        "names wrong": sums.wrong / sums.named,
        "in the worst seed": (runs.wrong / runs.named).max(),
        "names": sums.named,
        "strangers known or ambiguous": means.strangers_accepted,
        "strangers known": means.strangers_named,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("results", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=[*TASKS, BY_TIME], default=[*TASKS, BY_TIME])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    args = parser.parse_args()

    def split_and_dates(task, seed):
        return split_by_time(args.data, seed) if task == BY_TIME else (split_of(args.data, task, seed), None)

    args.results.touch()
    done = {(row["task"], row["seed"]) for row in map(json.loads, args.results.read_text().splitlines())}
    for seed in args.seeds:
        for task in args.tasks:
            if (task, seed) not in done:
                row = {"task": task, "seed": seed} | counts(*split_and_dates(task, seed))
                with args.results.open("a") as results:
                    print(json.dumps(row, default=float), file=results)
    rows = pd.read_json(args.results, lines=True)
    for task in args.tasks:
        figures = summary(rows[(rows.task == task) & rows.seed.isin(args.seeds)].drop(columns="task"))
        print(f"{task}: {', '.join(f'{name} {value:.4g}' for name, value in figures.items())}", flush=True)


if __name__ == "__main__":
    main()
