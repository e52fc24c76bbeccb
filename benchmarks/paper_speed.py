"""Time the paper's MNIST network (ii+mmf) beside a plain PyTorch loop, then the quick budget, in CPU time.

OMP_NUM_THREADS=1 python benchmarks/paper_speed.py MNIST_FOLDER
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from kinsift._util.progress import silent
from kinsift.evaluation.paper.datasets import mnist
from kinsift.losses import IILoss, WithMMF
from kinsift.openset.methods.presets import preset
from kinsift.openset.recognizer import Run, TrainingSet

STEPS_TIMED, PAPER_STEPS = 12, 5000


def unscaled(norm):
    norm.weight.requires_grad_(False)
    return norm


def plain_network():
    layers = [nn.ZeroPad2d(2)]
    for inputs, outputs in [(1, 32), (32, 64)]:
        layers += [nn.ZeroPad2d((1, 2, 1, 2)), nn.Conv2d(inputs, outputs, 4, bias=False)]
        layers += [unscaled(nn.BatchNorm2d(outputs)), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    layers.append(nn.Flatten())
    for inputs, outputs in [(64 * 8 * 8, 256), (256, 128)]:
        layers += [
            nn.Linear(inputs, outputs, bias=False),
            unscaled(nn.BatchNorm1d(outputs)),
            nn.ReLU(),
            nn.Dropout(0.8),
        ]
    return nn.Sequential(*layers, nn.Linear(128, 6, bias=False), unscaled(nn.BatchNorm1d(6)))


def step_seconds(data):
    """The median step of each. The plain loop steps in the trainer's progress callback, so the two take turns."""
    x, y = torch.tensor(data.x) / 255, torch.tensor(data.y)
    network, loss = plain_network(), WithMMF(IILoss(), 0.2)
    optimizer, marks = torch.optim.Adam(network.parameters()), []

    def plain_step(task, done, total):
        if task == "training":
            marks.append(time.process_time())
            rows = torch.randint(len(y), (256,))
            optimizer.zero_grad()
            loss(network(x[rows]), y[rows]).backward()
            optimizer.step()
            marks.append(time.process_time())

    preset("ii+mmf", steps=STEPS_TIMED, holdout=0).fit(data, Run(device="cpu", progress=plain_step))
    spans = np.diff(marks)[2:]
    return statistics.median(spans[::2]), statistics.median(spans[1::2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    dataset, aucs, seconds = mnist(arguments.folder, silent), [], []
    for number in range(arguments.splits):
        split = dataset.split(number, None, 0)
        y = np.searchsorted(split.known, dataset.labels[split.training_rows])
        data = TrainingSet(dataset.samples[split.training_rows, None], y, np.arange(len(y)))
        if number == 0:
            plain, ours = step_seconds(TrainingSet(data.x[:1024], y[:1024], data.groups[:1024]))
            print(f"a step: plain {plain:.3f} s, kinsift {ours:.3f} s, ratio {plain / ours:.2f}", flush=True)
        model, started = preset("ii+mmf", "quick", holdout=0), time.process_time()
        model.fit(data, Run(device="cpu"))
        seconds.append(time.process_time() - started)
        unknown = ~np.isin(dataset.labels[split.test_rows], split.known)
        aucs.append(roc_auc_score(unknown, model.recognize(dataset.samples[split.test_rows, None]).novelty))
    print(f"quick: AUC {np.mean(aucs):.4f} {np.round(aucs, 4)} in {np.mean(seconds):.1f} s a fit,", end=" ")
    print(f"1/{PAPER_STEPS * plain / np.mean(seconds):.0f} of the plain loop's {PAPER_STEPS * plain:.0f} s")


if __name__ == "__main__":
    main()
