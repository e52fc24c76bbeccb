"""How much of a new family the default names after five of its samples are enrolled, and what that costs.

python benchmarks/enrolment.py DATA [--tasks ...] [--seeds ...]

The largest unseen family of each split is enrolled. The other unseen families remain strangers. "Named" means the
verdict `known`, and "accepted" either that or `ambiguous`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from default_accuracy import split_of
from protocols.tasks import take

from kinsift import OpenSetClassifier

TASKS = ["big2015", "mlran", "cs181", "malnet"]
ENROLLED = 5


def measure(split):
    family = pd.Series(split.y_test[split.is_unknown]).mode()[0]
    first, rest = np.split(np.flatnonzero(split.y_test == family), [ENROLLED])
    is_stranger = split.is_unknown & (split.y_test != family)
    model = OpenSetClassifier().fit(split.x_train, split.y_train)
    before = pd.DataFrame(verdict.record() for verdict in model.classify(split.x_test))
    model.enroll(take(split.x_test, first), family)
    after = pd.DataFrame(verdict.record() for verdict in model.classify(split.x_test))

    def rise(share):
        return share(after) - share(before)

    members = after.iloc[rest]
    return {
        "named": (members.family == family).mean(),
        "accepted": ((members.nearest == family) & (members.verdict != "unknown")).mean(),
        "rise in strangers named": rise(lambda got: (got.verdict == "known")[is_stranger].mean()),
        "rise in strangers accepted": rise(lambda got: (got.verdict != "unknown")[is_stranger].mean()),
        "rise in old families named": rise(lambda got: (got.family == split.y_test)[~split.is_unknown].mean()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    args = parser.parse_args()
    for task in args.tasks:
        runs = pd.DataFrame(measure(split_of(args.data, task, seed)) for seed in args.seeds)
        print(task, runs.mean().round(3).to_dict(), flush=True)


if __name__ == "__main__":
    main()
