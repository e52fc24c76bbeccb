"""For each encoder, the nearest embedding by plain distance beside that by angle, on the same trained network.

python benchmarks/default_detectors.py DATA [--seeds 100 101] [--encoders cnn mlp] [--loss ii]

"guarded" is the share of known test samples that lie beyond the distance guard's radius.
"""

import argparse
from pathlib import Path

import numpy as np
from protocols import tasks
from sklearn.metrics import roc_auc_score

from kinsift import OpenSetClassifier
from kinsift.detectors import KNearest

STEPS, MOST_TESTED = 100, 1000
# The encoder, the task, and the labels that each class keeps.
STUDIES = [
    *(("cnn", task, labels) for task in ("mnist", "cifar10") for labels in (20, 500)),
    *((encoder, "mnist", 20) for encoder in ("pooled-cnn", "resnet", "paper-cnn")),
    *(
        (encoder, task, labels)
        for encoder in ("mlp", "bump-mlp", "paper-mlp")
        for task, labels in [("big2015", 20), ("big2015", 500), ("mlran", 20)]
    ),
    *((encoder, "cs181", 20) for encoder in ("lstm", "gru")),
    *((encoder, "malnet", 20) for encoder in ("gcn", "graphsage", "jknet")),
]


def measure(data, encoder, task, labels, loss, seed):
    split, rng = tasks.TASKS[task](data, seed), np.random.default_rng(seed)
    members = (np.flatnonzero(split.y_train == name) for name in np.unique(split.y_train))
    train = np.concatenate([rng.permutation(rows)[:labels] for rows in members])
    test = rng.permutation(len(split.y_test))[: MOST_TESTED // 3 if task == "malnet" else MOST_TESTED]
    x, y, unknown = tasks.take(split.x_train, train), split.y_train[train], split.is_unknown[test]
    model = OpenSetClassifier(encoder=encoder, loss=loss, options={"steps": STEPS}, random_state=seed).fit(x, y).model_
    network, queries = model.recognizer, model.featurizer.transform(tasks.take(split.x_test, test))
    references, outputs = network.embed(model.featurizer.transform(x)), network.outputs(queries)
    figures = []
    for normalize in (False, True):
        found = KNearest(normalize=normalize).fit(references, y).recognize(outputs.embeddings)
        figures += [(found.nearest == split.y_test[test])[~unknown].mean(), roc_auc_score(unknown, found.novelty)]
    guarded = np.isfinite(network.guarded(network.guarded_points(queries, outputs), np.full(len(test), -np.inf)))
    return [*figures, guarded[~unknown].mean()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101])
    parser.add_argument("--encoders", nargs="+")
    parser.add_argument("--loss", default="ce")
    arguments = parser.parse_args()
    print("encoder task labels | distance: accuracy AUROC | angle: accuracy AUROC | guarded")
    for study in STUDIES:
        if study[0] in (arguments.encoders or study):
            figures = np.mean([measure(arguments.data, *study, arguments.loss, seed) for seed in arguments.seeds], 0)
            print(*study, *(f"{figure:.3f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
