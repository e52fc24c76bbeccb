"""How many rows the default names when one column lies 25 standard deviations beyond its training range.

python benchmarks/far_rows.py DATA [--seed N]

Each column that varies is moved in turn, above and below its range, in up to 20 test rows that were accepted before. Of
a wider table, 200 columns are drawn. "Without" is the same model's score without the guard against far samples.
"""

import argparse
from pathlib import Path

import numpy as np
from protocols.tasks import TASKS
from sklearn import datasets
from sklearn.model_selection import train_test_split

from kinsift import OpenSetClassifier

DEVIATIONS, ROWS, COLUMNS = 25, 20, 200
BUNDLED = ["iris", "wine", "breast_cancer", "digits"]
MALWARE = ["big2015", "mlran", "big2015-opcodes"]


def known_classes(data, table, seed):
    """Training rows, their labels, and test rows of the same classes."""
    if table in MALWARE:
        split = TASKS[table](data, seed)
        return split.x_train, split.y_train, split.x_test[~split.is_unknown]
    x, y = getattr(datasets, f"load_{table}")(return_X_y=True)
    x_train, x_test, y_train, _ = train_test_split(x, y, stratify=y, random_state=seed)
    return x_train, y_train, x_test


def accepted(model, rows):
    """Masks with and without the guard."""
    x = model.featurizer.transform(rows)
    return ~model.judge_vectors(x).rejected, model.recognizer.recognize(x).novelty <= model.calibration.threshold


def figures(x, y, test, rng):
    model = OpenSetClassifier().fit(x, y).model_
    known, known_without = accepted(model, test)
    usual, shares = rng.permutation(test[known])[:ROWS], []
    for column in rng.permutation(np.flatnonzero(np.ptp(x, axis=0)))[:COLUMNS]:
        values, step = x[:, column], DEVIATIONS * x[:, column].std()
        rows = np.vstack([usual, usual])
        rows[:, column] = np.repeat([values.max() + step, values.min() - step], len(usual))
        shares.append(np.mean(accepted(model, rows), axis=1))
    named, named_without = np.transpose(shares)
    return {
        "named": named.mean(),
        "in the worst column": named.max(),
        "named without": named_without.mean(),
        "known rejected": 1 - known.mean(),
        "known rejected without": 1 - known_without.mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--tables", nargs="+", choices=BUNDLED + MALWARE, default=BUNDLED + MALWARE)
    parser.add_argument("--seed", type=int, default=1000)
    args = parser.parse_args()
    for table in args.tables:
        found = figures(*known_classes(args.data, table, args.seed), np.random.default_rng(args.seed))
        print(f"{table}: {', '.join(f'{name} {value:.3f}' for name, value in found.items())}", flush=True)


if __name__ == "__main__":
    main()
