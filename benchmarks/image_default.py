"""The image default on the five class splits that open-set papers share.

python benchmarks/image_default.py mnist MNIST_FOLDER [--splits 0 1] [--device cpu] [--options '{"loss": "ce+mmf"}']
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from kinsift._util.progress import silent
from kinsift.evaluation.paper.datasets import NAMED
from kinsift.model.recipe import Recipe
from kinsift.model.train import train
from kinsift.samples import Batch

# The known classes, by their number in the data set. CIFAR-10's first two sets are the same, as published.
KNOWN = {
    "mnist": ["234589", "023469", "234568", "034578", "234689"],
    "cifar10": ["014679", "014679", "134579", "016789", "124679"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=KNOWN)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, nargs="+", default=range(5))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--options", type=json.loads, default={})
    arguments = parser.parse_args()
    data, rows = NAMED[arguments.name](arguments.folder, silent), []
    print("split AUROC accuracy known_rejected fit_seconds score_seconds effort")
    for split in arguments.splits:
        is_known = np.isin(data.labels, np.unique(data.labels)[[int(digit) for digit in KNOWN[arguments.name][split]]])
        training, known, started = is_known & ~data.is_test, is_known[data.is_test], time.perf_counter()
        recipe = Recipe(options=arguments.options)
        model = train(Batch.of("image", data.samples[training]), data.labels[training], recipe, device=arguments.device)
        fitted = time.perf_counter()
        found = model.judge(data.samples[data.is_test])
        right = model.families[found.nearest] == data.labels[data.is_test]
        figures = [roc_auc_score(~known, found.novelty), right[known].mean(), found.rejected[known].mean()]
        rows.append([*figures, fitted - started, time.perf_counter() - fitted])
        network = model.recognizer.network
        print(split, *np.round(rows[-1], 4), network.encoder, f"mirror={network.mirror}", flush=True)
    print("mean", *np.mean(rows, 0).round(4))


if __name__ == "__main__":
    main()
