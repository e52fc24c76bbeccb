"""Whether our Muon pays in the image default: beside Adam and PyTorch's Muon, for the same steps, on one core.

python benchmarks/image_optimizers.py cifar10 CIFAR_FOLDER [--steps 300] [--seeds 2]
"""

import argparse
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from kinsift._util.progress import silent
from kinsift.evaluation.paper.datasets import NAMED
from kinsift.openset.methods.defaults import images
from kinsift.openset.recognizer import Run, TrainingSet
from kinsift.openset.training.muon import Muon
from kinsift.openset.training.trainer import adam

TRAINING_IMAGES, TEST_IMAGES = 6000, 2000


class TorchMuon(torch.optim.Optimizer):
    """PyTorch's Muon takes matrices only, so it steps a flattened copy of each convolution."""

    def __init__(self, weights, learning_rate, weight_decay):
        super().__init__(weights, {"lr": learning_rate})
        self.flat = [weight.detach().flatten(1).clone() for weight in weights]
        self.inner = torch.optim.Muon(self.flat, learning_rate, weight_decay, momentum=0.9)

    @torch.no_grad()
    def step(self):
        [group] = self.param_groups
        self.inner.param_groups[0]["lr"] = group["lr"]
        for weight, flat in zip(group["params"], self.flat, strict=True):
            flat.grad = weight.grad.flatten(1)
        self.inner.step()
        for weight, flat in zip(group["params"], self.flat, strict=True):
            weight.copy_(flat.view(weight.shape))


OPTIMIZERS = {
    "our Muon": Muon,
    "PyTorch's Muon": TorchMuon,
    "Adam 0.005": lambda weights, *_: adam(weights, 0.005, weight_decay=0.05),
    "Adam 0.02": lambda weights, *_: adam(weights, 0.02, weight_decay=0.05),
}


def measure(data, optimizer, steps, seed):
    split, rng = data.split(seed, None, 0), np.random.default_rng(seed)
    training, test = rng.permutation(split.training_rows)[:TRAINING_IMAGES], split.test_rows[:TEST_IMAGES]
    x = data.samples.reshape(-1, 1, *data.samples.shape[-2:])
    y = np.searchsorted(split.known, data.labels[training])
    method, started = images.image_default(steps=steps, effort="light", mirror=False), time.process_time()
    with patch.object(images, "Muon", optimizer):
        method.fit(TrainingSet(x[training], y, np.arange(len(y))), Run(seed, "cpu"))
    seconds = time.process_time() - started
    found, known = method.recognize(x[test]), np.isin(data.labels[test], split.known)
    right = split.known[found.nearest] == data.labels[test]
    return roc_auc_score(~known, found.novelty), right[known].mean(), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["mnist", "cifar10"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    data = NAMED[arguments.name](arguments.folder, silent)
    measure(data, Muon, 1, 0)  # so that imports are not timed
    print("optimiser: AUROC, accuracy, CPU seconds of the fit; each seed's AUROC")
    for name, optimizer in OPTIMIZERS.items():
        runs = np.array([measure(data, optimizer, arguments.steps, seed) for seed in range(arguments.seeds)])
        print(f"{name}:", *runs.mean(0).round(3), runs[:, 0].round(3), flush=True)


if __name__ == "__main__":
    main()
