"""How a preset's AUC on CIFAR-10 follows its fit to the training images, step by step.

python benchmarks/paper_curves.py DATA/cifar10 METHOD [--budget full] [--split 0] [--option dropout=0]

The last line is the run that `kinsift reproduce cifar10` makes first on that split.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from kinsift._util.progress import silent
from kinsift.cli.options import parse_settings
from kinsift.evaluation.paper import datasets
from kinsift.evaluation.paper.experiment import Protocol, Trial, Work
from kinsift.openset.methods.presets import PaperNetwork

WATCHED_IMAGES = 4000
LOOKS = 10


class Watcher:
    """Scores some training and test images with the network as it stands, by the nearest class mean."""

    def __init__(self, dataset, split):
        self.known = split.known
        rows = split.training_rows[:WATCHED_IMAGES], split.test_rows[:WATCHED_IMAGES]
        featurizer = Protocol().recipe("ii").build("image")[0].fit(dataset.samples[split.training_rows])
        self.images = [featurizer.transform(dataset.samples[each]) for each in rows]
        self.labels = [dataset.labels[each] for each in rows]
        self.net = None

    def __call__(self, task, step, steps):
        if task != "training" or step % (steps // LOOKS):
            return
        training, test = (self.net.eval().evaluate(images)[0] for images in self.images)
        self.net.train()
        means = np.array([training[self.labels[0] == name].mean(axis=0) for name in self.known])
        to_training, to_test = (np.linalg.norm(each[:, None] - means, axis=2) for each in (training, test))
        unknown = ~np.isin(self.labels[1], self.known)
        lengths = np.linalg.norm(test - training.mean(axis=0), axis=1)
        print(
            f"step {step}: AUC {roc_auc_score(unknown, to_test.min(axis=1)):.3f},",
            f"training accuracy {np.mean(self.known[to_training.argmin(axis=1)] == self.labels[0]):.3f},",
            f"distance to the own mean in training {to_training.min(axis=1).mean():.2f};",
            f"from the centre: class means {np.linalg.norm(means - training.mean(axis=0), axis=1).mean():.2f},",
            f"known {lengths[~unknown].mean():.2f}, unknown {lengths[unknown].mean():.2f}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("method")
    parser.add_argument("--budget", default="full", choices=["full", "quick"])
    parser.add_argument("--split", type=int, default=0)
    parser.add_argument("--option", action="append")
    args = parser.parse_args()
    dataset = datasets.cifar10(args.data, silent)
    watcher = Watcher(dataset, dataset.split(args.split, None, 0))
    train_net = PaperNetwork.train_net

    def watched(network, net, data, run):
        watcher.net = net
        train_net(network, net, data, run)

    PaperNetwork.train_net = watched
    work = Work(dataset, Protocol(args.budget, options=parse_settings(args.option)), "cpu")
    print(work.do(Trial(args.method, args.split, 0), watcher).record)


if __name__ == "__main__":
    main()
