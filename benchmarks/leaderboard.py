"""Rank open-set methods on the protocols' tasks, and print the leaderboard of docs/results.md.

    python benchmarks/leaderboard.py DATA results.jsonl --jobs 4

Each fit is appended to the results as it ends, and a later run does only what is missing. The MMF paper's presets
run on their quick budget.
"""

import argparse
import gzip
import json
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from protocols import tasks
from sklearn.metrics import f1_score, roc_auc_score
from threadpoolctl import threadpool_limits

from kinsift import OpenSetClassifier
from kinsift.openset.methods.registry import METHODS

TASKS = ["mnist", "big2015", "mlran", "cs181"]
RANKED = """default ce+mmf ii ii+mmf triplet+mmf openmax evs distribution-network osnn rlcn srosr odin doc osbp ocn-pcn
odn outlier-exposure entropic objectosphere doc-one-class g-openmax asg counterfactual gan-mdfm confident cow cow-pc
random-projection"""
BACKGROUND_ROWS = 5000


def background(data, task, x, y):
    """Labelled samples of none of the test's classes, known or unknown."""
    if task == "mnist":
        images, labels = (part[:BACKGROUND_ROWS] for part in _cifar(data))
        return np.array([Image.fromarray(image).resize((28, 28)) for image in images]), labels
    if task == "mlran":  # goodware, and the families too small to be tested
        table = pd.read_csv(data / "mlran" / "features.csv.gz")
        first = tasks.TASKS[task](data, 0)
        used = table.family.isin(first.y_test)
        table = table[~used & ~table.dup_group.isin(table.dup_group[used])].drop_duplicates("dup_group")
        return table.drop(columns=["id", "family", "dup_group", "date"]).to_numpy(np.float32), table.family.to_numpy(
            str
        )
    if task == "cs181":  # the traces that are not malware
        with gzip.open(data / "cs181_syscalls" / "traces.jsonl.gz", "rt") as lines:
            rows = list(map(json.loads, lines))
        malware = {row["dup_group"] for row in rows if row["family"] != "None"}
        traces = list({row["dup_group"]: row["calls"] for row in rows if row["dup_group"] not in malware}.values())
        return traces, np.zeros(len(traces), int)
    # No other samples exist: training rows, each with half of its values taken from random other rows.
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(y))[:BACKGROUND_ROWS]
    return np.where(rng.random(x[rows].shape) < 0.5, x[rows], rng.permuted(x[rows], axis=0)), y[rows]


@cache
def _cifar(data):
    return tasks.read_cifar(data, "test")


@cache
def problem(data, task, seed):
    split = tasks.TASKS[task](data, seed)
    return split, *background(data, task, split.x_train, split.y_train)


def measure(split, outsiders, outsider_labels, method, device, options=None):
    """F1 is the mean over the known classes and the unknown one."""
    extra = {
        None: {},
        "background": {"background": outsiders, "background_labels": outsider_labels},
        "labelled-background": {"background": outsiders, "background_labels": outsider_labels},
        "unlabelled": {"unlabelled": split.x_test},
    }[METHODS[method].needs]
    clock = time.process_time if device == "cpu" else time.perf_counter  # other work on the machine must not count
    start = clock()
    classifier = OpenSetClassifier(method, options=options, device=device).fit(split.x_train, split.y_train, **extra)
    fitted, model = clock(), classifier.model_
    found = model.recognizer.recognize(model.featurizer.transform(split.x_test))
    scored, unknown = clock(), split.is_unknown
    truth = np.where(unknown, -1, np.searchsorted(model.families, split.y_test))
    rejects = {"f1": found.novelty > model.calibration.threshold, "f1_published": found.published_rejects}
    return {
        "auroc": roc_auc_score(unknown, found.novelty),
        **{
            name: f1_score(truth, np.where(rejected, -1, found.nearest), average="macro")
            for name, rejected in rejects.items()
            if rejected is not None
        },
        "known_rejected": rejects["f1"][~unknown].mean(),
        "fit_s": fitted - start,
        "score_s": scored - fitted,
    }


def start_worker(device):
    """One thread each, and one small fit so that no timing includes imports, compilation or a GPU's start."""
    threadpool_limits(1)
    torch.set_num_threads(1)
    x, y = np.random.default_rng(0).random((60, 8, 8)), np.arange(60) % 3
    OpenSetClassifier(device=device).fit(x[:, 0], y)
    OpenSetClassifier("doc", options={"steps": 5}, device=device).fit(x, y)


def run(data, task, seed, method, device):
    options = {"budget": "quick"} if METHODS[method].home.startswith("presets:") else None
    figures = measure(*problem(data, task, seed), method, device, options)
    hardware = torch.cuda.get_device_name() if device == "cuda" else "cpu"
    return {"task": task, "seed": seed, "method": method, "device": hardware} | figures


def read(path):
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def tables(results):
    frame = pd.DataFrame(results)
    means = frame.drop(columns="device").groupby(["method", "task"]).mean().unstack()
    measured = [task for task in TASKS if task in means["auroc"]]
    order = means["auroc"].mean(axis=1).sort_values(ascending=False).index
    for columns in [("auroc", ".3f")], [("f1", ".2f"), ("f1_published", ".2f")], [("fit_s", ".1f"), ("score_s", ".2f")]:
        yield f"\n{' / '.join(name for name, _ in columns)}\n"
        yield f"| Method | {' | '.join(measured)} |\n|---|{'--:|' * len(measured)}"
        for method in order:
            cells = [
                " / ".join(f"{means.loc[method, (name, task)]:{form}}" for name, form in columns) for task in measured
            ]
            mark = " †" * (METHODS[method].needs == "unlabelled")
            yield f"| `{method}`{mark} | {' | '.join(cells)} |".replace("nan", "-")
    yield f"\n{frame.groupby(['task', 'device']).size().rename('fits').to_string()}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("results", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=RANKED.split(), metavar="NAME")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    done = {(row["task"], row["seed"], row["method"]) for row in read(args.results)}
    wanted = [(task, seed, method) for task in args.tasks for seed in args.seeds for method in args.methods]
    context, failures = multiprocessing.get_context("spawn"), 0
    with ProcessPoolExecutor(args.jobs, context, start_worker, (args.device,)) as pool:
        futures = {pool.submit(run, args.data, *job, args.device): job for job in wanted if job not in done}
        for count, future in enumerate(as_completed(futures), 1):
            print(f"{count}/{len(futures)}", *futures[future], future.exception() or "", file=sys.stderr)
            failures += bool(future.exception())
            if not future.exception():
                with args.results.open("a") as file:
                    file.write(json.dumps(future.result()) + "\n")
    if results := read(args.results):
        print(*tables(results), sep="\n")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
