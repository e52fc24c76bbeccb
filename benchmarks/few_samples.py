"""Every method with 3, 5 and 10 samples a class: its AUROC, and whether `fit` warned that it failed.

python benchmarks/few_samples.py RESULTS.jsonl [--methods ...] [--steps N]

Fourteen normal classes lie well apart in 32 columns, so that a nearest neighbour is never wrong. Six are known, four
unknown, and four serve as background. A rerun resumes from RESULTS.jsonl. A star marks a fit that warned.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from kinsift import FailedFitWarning, OpenSetClassifier
from kinsift.openset.methods.registry import METHODS

SIZES = (3, 5, 10)
KNOWN, TESTED, BACKGROUND = range(6), range(10), range(10, 14)
WITHOUT_NETWORK = ("default", "osnn", "srosr", "cow", "cow-pc")


def figures(method, size, steps):
    rng = np.random.default_rng(size)
    centres = rng.normal(0, 1.5, (14, 32))

    def draw(classes, each):
        labels = np.repeat(classes, each)
        return rng.normal(centres[labels]), labels

    (x, y), (test, test_y), (background, background_labels) = draw(KNOWN, size), draw(TESTED, 30), draw(BACKGROUND, 30)
    extra = {
        None: {},
        "background": {"background": background},
        "labelled-background": {"background": background, "background_labels": background_labels},
        "unlabelled": {"unlabelled": draw(TESTED, 15)[0]},
    }[METHODS[method].needs]
    options = {"steps": steps} if steps and method not in WITHOUT_NETWORK else None
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = OpenSetClassifier(method, options=options, device="cpu").fit(x, y, **extra)
    warned = any(issubclass(each.category, FailedFitWarning) for each in caught)
    return {"auroc": roc_auc_score(test_y >= len(KNOWN), model.novelty_score(test)), "warned": warned}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--steps", type=int, help="of each network, in place of its own number")
    args = parser.parse_args()
    args.results.touch()
    done = {(row["method"], row["size"]) for row in map(json.loads, args.results.read_text().splitlines())}
    for method in args.methods:
        for size in SIZES:
            if (method, size) not in done:
                row = {"method": method, "size": size} | figures(method, size, args.steps)
                with args.results.open("a") as results:
                    print(json.dumps(row), file=results)
    rows = pd.read_json(args.results, lines=True)
    rows["cell"] = rows.auroc.map("{:.2f}".format) + np.where(rows.warned, "*", " ")
    print(rows.pivot(index="method", columns="size", values="cell").to_string())


if __name__ == "__main__":
    main()
