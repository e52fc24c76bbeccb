"""Time and peak memory of `kinsift train` and `classify` on synthetic Parquet tables: 256 features, 2,000 families.

python benchmarks/default_scaling.py FOLDER 10000 100000 1000000 [--steps write train classify recall] [--verdicts N]

Families are Gaussian clouds whose sizes fall off as 1 / rank. The table to classify is as long as the training table,
and half its rows come from other families. Memory is the peak over a command and all its workers.
"""

import argparse
import json
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import parquet
from sklearn.metrics import pairwise_distances_argmin_min

import kinsift

FAMILIES, FEATURES = 2000, 256
RECALLED = 2000


def write_table(path, y, rng):
    """In one row group, as pandas saves a million rows. A row's id starts with its family."""
    centres = np.random.default_rng(0).standard_normal((FEATURES, 2 * FAMILIES), np.float32)
    columns = {f"x{n}": centre[y] + rng.standard_normal(len(y), np.float32) for n, centre in enumerate(centres)}
    names = {"id": [f"f{label}-{row}" for row, label in enumerate(y)], "family": [f"f{label}" for label in y]}
    parquet.write_table(pa.table(names | columns), path, use_dictionary=False, compression="none")


def write(stem, rows, _):
    rng, shares = np.random.default_rng(1), 1 / np.arange(1, FAMILIES + 1)
    y = rng.choice(FAMILIES, rows, p=shares / shares.sum())
    tested = np.where(rng.random(rows) < 0.5, y, rng.integers(FAMILIES, 2 * FAMILIES, rows))
    y[: 2 * FAMILIES] = np.arange(FAMILIES).repeat(2)
    write_table(f"{stem}-train.parquet", y, rng)
    write_table(f"{stem}-test.parquet", tested, rng)


@contextmanager
def watched(*arguments):
    """Run a command, and print what it took up to its end or the block's."""
    start, peak, seconds, over = time.perf_counter(), [0], {}, threading.Event()
    command = psutil.Popen([shutil.which("kinsift"), *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def watch():
        while not over.wait(0.05):
            with suppress(psutil.Error):
                family = [command, *command.children(recursive=True)]
                peak.append(sum(process.memory_info().rss for process in family))
                seconds.update({process.pid: sum(process.cpu_times()[:2]) for process in family})

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield command
    finally:
        over.set()
        with suppress(psutil.Error):
            command.terminate()
    took = time.perf_counter() - start
    print(f"{arguments[0]}: {took:.0f} s, {sum(seconds.values()):.0f} CPU s, peak {max(peak) / 1e9:.2f} GB", flush=True)


def train(stem, *_):
    with watched("train", f"{stem}-train.parquet", "-o", f"{stem}.kinsift") as command:
        if command.wait():
            raise SystemExit("training failed")
    print(f"model: {Path(f'{stem}.kinsift').stat().st_size / 1e6:.0f} MB")


def classify(stem, _, most):
    with watched("classify", f"{stem}.kinsift", f"{stem}-test.parquet", "--format", "jsonl") as command:
        verdicts = [
            (row["id"].partition("-")[0], row["family"]) for row in map(json.loads, islice(command.stdout, most))
        ]
    right = [named == family for family, named in verdicts if int(family[1:]) < FAMILIES]
    wrong = [named is not None for family, named in verdicts if int(family[1:]) >= FAMILIES]
    print(f"{len(verdicts)} verdicts: known named rightly {np.mean(right):.3f}, unknown named {np.mean(wrong):.3f}")


def recall(stem, *_):
    """How often the search by all columns finds the nearest of the rows that were learned from."""
    model = kinsift.load(f"{stem}.kinsift").model_
    frame = next(parquet.ParquetFile(f"{stem}-test.parquet").iter_batches(RECALLED)).to_pandas()
    scorer, x = model.recognizer.scorer, model.featurizer.transform(frame)
    exact = pairwise_distances_argmin_min(x, scorer.ensemble.x[scorer.ensemble.rows])[1] ** 2
    gaps = np.concatenate(
        scorer.in_chunks(x, lambda views: scorer.full_scores(views).fits[2].gap)
    )  # the misfit by all columns
    found = gaps * scorer.kernels["plain"].mean_distance
    for name, rows in ("known", (known := frame.family.isin(model.families).to_numpy())), ("unknown", ~known):
        excess = found[rows] / exact[rows] - 1
        print(f"{name}: nearest row found {np.mean(excess < 1e-4):.3f}, squared distance {excess.mean():.4f} too high")


def main():
    steps = {"write": write, "train": train, "classify": classify, "recall": recall}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="+", type=int)
    parser.add_argument("--steps", nargs="+", choices=steps, default=list(steps))
    parser.add_argument("--verdicts", type=int, help="stop classifying after this many")
    args = parser.parse_args()
    for rows in args.rows:
        print(f"{rows} rows", flush=True)
        for step in args.steps:
            steps[step](args.folder / str(rows), rows, args.verdicts)


if __name__ == "__main__":
    main()
