"""Remake the function encoder's weights from the libraries in builds.csv: scripts/encoder/train.py WORK

It needs Debian's apt-get, micromamba and the `test` extra. WORK keeps what was fetched and read.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from builds import UNNAMED, read_builds
from network import Network
from safetensors.numpy import save_file
from scipy import sparse
from torch import Tensor

from kinsift.kinship.channels.codes import SHORTEST_ENCODED
from kinsift.kinship.functions.encoder import WEIGHTS
from kinsift.kinship.functions.inputs import Inputs, inputs_of
from kinsift.kinship.functions.outline import Outline
from kinsift.openset.encoders.batches import Batch, Stream
from kinsift.openset.losses.mmf import WithMMF
from kinsift.openset.losses.triplet import TripletLoss
from kinsift.openset.recognizer import Run
from kinsift.openset.training.trainer import Update, adam, one_cycle, seeded, train

PAIRS_IN_BATCH = 256
MARGIN = 2  # of squared distances between unit vectors, so that every triplet counts
DROPPED_FACTS = 0.1
SHARPNESS = 2  # the loss sees outputs to this power, since only the greatest become tokens
OTHER_COMPILERS_WEIGHT = 3  # there are few builds by MSVC and clang, so each is drawn more often


class Pairs:
    """Row `n` is two builds of function `n`, drawn anew each time."""

    def __init__(self, inputs: Inputs, labels: np.ndarray, copies: np.ndarray, seed: int) -> None:
        self.inputs, self.rng = inputs, np.random.default_rng(seed)
        _, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
        paired = np.flatnonzero(counts[inverse] > 1)
        self.members = paired.repeat(copies[paired])
        self.members = self.members[np.argsort(labels[self.members], kind="stable")]
        _, self.starts, self.counts = np.unique(labels[self.members], return_index=True, return_counts=True)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: Tensor) -> Inputs:
        starts, counts = self.starts[rows.numpy()], self.counts[rows.numpy()]
        first = self.rng.integers(counts)
        second = (first + self.rng.integers(1, counts)) % counts
        drawn = self.members[np.append(starts + first, starts + second)]
        batch = Inputs(*(part[drawn] for part in self.inputs))
        batch.bag.data[self.rng.random(batch.bag.nnz) < DROPPED_FACTS] = 0
        batch.bag.eliminate_zeros()
        return batch


def named_functions(work: Path) -> tuple[Inputs, np.ndarray, np.ndarray]:
    """The training libraries' functions, their labels, and how often to draw each."""
    parts, labels, copies = [], [], []
    for build in read_builds("trains"):
        program, names = build.read(work)
        outline = Outline(program)
        functions = np.flatnonzero((names != UNNAMED) & (outline.sizes >= SHORTEST_ENCODED))
        parts.append(inputs_of(outline, functions))
        labels.append(names[functions])
        copies.append(np.full(len(functions), 1 if build.package.registry == "debian" else OTHER_COMPILERS_WEIGHT))
    counts, callee_counts, bags = zip(*parts, strict=True)
    inputs = Inputs(np.vstack(counts), np.vstack(callee_counts), sparse.vstack(bags, "csr"))
    return inputs, np.concatenate(labels), np.concatenate(copies)


def _show_progress(task: str, done: int, total: int) -> None:
    print(f"{task}: {done} of {total}", end="\r", file=sys.stderr)


def trained(pairs: Pairs, options: argparse.Namespace) -> dict[str, np.ndarray]:
    triplet = TripletLoss(MARGIN, "hard")
    criterion = WithMMF(triplet, options.mmf) if options.mmf else triplet
    run = Run(options.seed, "cpu", _show_progress)
    with seeded(options.seed, torch.device("cpu")):
        network = Network(pairs.inputs, options.messages)

        def loss(batch: Batch) -> Tensor:
            outputs = network(batch.x)
            codes = torch.nn.functional.normalize(outputs * outputs.abs().pow(SHARPNESS - 1))
            return criterion(codes, batch.rows.repeat(2))

        update = Update(loss, [adam(network.parameters(), 5e-3, weight_decay=0.02)])
        train([update], [Stream(pairs, batch_size=PAIRS_IN_BATCH)], options.steps, run, schedule=one_cycle)
    return network.arrays(pairs.inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--mmf", type=float, default=0.0, help="the weight of the MMF extension")
    parser.add_argument("--messages", action=argparse.BooleanOptionalAction, default=True, help="from callees")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    pairs = Pairs(*named_functions(options.work.resolve()), options.seed)
    save_file(trained(pairs, options), options.output)


if __name__ == "__main__":
    main()
