"""Open-set tasks on the public data sets: duplicates removed, classes and rows split by a seed.

`data` is the folder that holds the data sets, laid out as docs/data.md describes.
"""

from __future__ import annotations

import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

SMALLEST_FAMILY = 15

# The known classes of the five splits that open-set papers on these data sets share.
# CIFAR-10's first two are the same set, as published.
MNIST_KNOWN = [[2, 4, 5, 9, 8, 3], [3, 2, 6, 9, 4, 0], [5, 8, 3, 2, 4, 6], [3, 7, 8, 4, 0, 5], [6, 3, 4, 9, 8, 2]]
CIFAR_KNOWN = [[0, 6, 4, 9, 1, 7], [7, 6, 4, 9, 0, 1], [1, 5, 7, 3, 9, 4], [8, 6, 1, 9, 0, 7], [2, 4, 1, 7, 9, 6]]


@dataclass(frozen=True)
class Split:
    """Training samples of the known classes, and test samples of all classes."""

    x_train: Any
    y_train: np.ndarray
    x_test: Any
    y_test: np.ndarray

    @property
    def is_unknown(self) -> np.ndarray:
        return ~np.isin(self.y_test, self.y_train)


def take(x: Any, rows: np.ndarray) -> Any:
    return [x[i] for i in rows] if isinstance(x, list) else x[rows]


def split_by_class(x: Any, y: np.ndarray, group: np.ndarray, seed: int) -> Split:
    """Keep one sample per duplicate group; make a third of the classes unknown; train on 75% of the rest."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"y": y, "group": group})
    rows = rows[rows.groupby("group").y.transform("nunique") == 1].drop_duplicates("group")
    rows = rows[rows.groupby("y").y.transform("size") >= SMALLEST_FAMILY]
    classes = rng.permutation(sorted(set(rows.y)))
    if len(classes) <= 4:  # one unknown class: let each take its turn
        classes = np.roll(np.sort(classes), -seed)
    known = classes[round(len(classes) / 3) :]
    train, test = [], []
    for name in classes:
        members = rng.permutation(rows.index[rows.y == name])
        cut = round(0.75 * len(members))
        test.extend(members[cut:])
        if name in known:
            train.extend(members[:cut])
    train, test = rng.permutation(train), rng.permutation(test)
    return Split(take(x, train), y[train], take(x, test), y[test])


def split_images(
    train: tuple[np.ndarray, ...], test: tuple[np.ndarray, ...], standard: list[list[int]], seed: int
) -> Split:
    """Six known classes: a standard split for seeds 0 to 4, else a random one."""
    known = standard[seed] if seed < len(standard) else np.random.default_rng(seed).permutation(10)[:6]
    keep = np.isin(train[1], known)
    return Split(train[0][keep], train[1][keep].astype(int), test[0], test[1].astype(int))


@cache
def read_table(data: Path, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    table = pd.read_csv(data / name / "features.csv.gz").query("family != 'goodware'")
    features = table.drop(columns=["id", "family", "dup_group", "date"], errors="ignore")
    return features.to_numpy(np.float32), table.family.to_numpy(str), table.dup_group.to_numpy()


@cache
def read_opcodes(data: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    arrays = np.load(data / "big2015" / "opcodes.npz")
    counts = np.hstack([arrays["counts"], arrays["transitions"].reshape(-1, 64 * 64)])
    return counts.astype(np.float32), arrays["family"], arrays["dup_group"]


@cache
def read_traces(data: Path) -> tuple[list[list[str]], np.ndarray, np.ndarray]:
    with gzip.open(data / "cs181_syscalls" / "traces.jsonl.gz", "rt") as lines:
        rows = [row for row in map(json.loads, lines) if row["family"] != "None"]
    return [r["calls"] for r in rows], np.array([r["family"] for r in rows]), np.array([r["dup_group"] for r in rows])


@cache
def read_graphs(data: Path) -> tuple[list[sparse.csr_array], np.ndarray, np.ndarray]:
    arrays = dict(np.load(data / "malnet_tiny" / "graphs.npz"))
    offsets = arrays["edge_offsets"]
    graphs = [
        sparse.csr_array(
            (np.ones(end - start, np.float32), (arrays["src"][start:end], arrays["dst"][start:end])), shape=(n, n)
        )
        for start, end, n in zip(offsets[:-1], offsets[1:], arrays["num_nodes"], strict=True)
    ]
    return graphs, arrays["label"], arrays["wl_group"]


def read_idx(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    images = np.frombuffer(gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
    labels = np.frombuffer(gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    return images.reshape(-1, 28, 28).copy(), labels


def read_cifar(data: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    arrays = np.load(data / "cifar10" / f"{part}.npz")
    return arrays["images"], arrays["labels"]


TASKS: dict[str, Callable[[Path, int], Split]] = {
    "big2015": lambda data, seed: split_by_class(*read_table(data, "big2015"), seed),
    "big2015-opcodes": lambda data, seed: split_by_class(*read_opcodes(data), seed),
    "mlran": lambda data, seed: split_by_class(*read_table(data, "mlran"), seed),
    "cs181": lambda data, seed: split_by_class(*read_traces(data), seed),
    "malnet": lambda data, seed: split_by_class(*read_graphs(data), seed),
    "mnist": lambda data, seed: split_images(
        read_idx(data / "mnist", "train"), read_idx(data / "mnist", "t10k"), MNIST_KNOWN, seed
    ),
    "cifar10": lambda data, seed: split_images(read_cifar(data, "train"), read_cifar(data, "test"), CIFAR_KNOWN, seed),
}
