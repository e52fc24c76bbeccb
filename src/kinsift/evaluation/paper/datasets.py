"""The data on which the experiment runs, and its splits into known and unknown classes."""

from __future__ import annotations

import gzip
import tarfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from kinsift._util.progress import Progress
from kinsift.errors import InputError, SettingError
from kinsift.evaluation.paper.download import download
from kinsift.features.call_graph import CallGraphVector
from kinsift.model.recipe import Recipe
from kinsift.model.references import References
from kinsift.openset.numerics.digests import fingerprints
from kinsift.programs.program import Program
from kinsift.samples import Kind, Origin, take_rows

KNOWN_CLASSES = 6
TRAINING_SHARE = 0.75
SMALLEST_FAMILY = 4
_CLUSTER_BITS = 6  # the paper's matrices have 63 rows

_MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
_MNIST_FILES = {
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
}
_CIFAR_URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
_CIFAR_MD5 = "c32a1d4ab5d03f1284b67883e8d87530"
_CIFAR_CLASSES = np.array(["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"])
_LUMA = np.array([299, 587, 114], np.uint32)  # ITU-R 601, in thousandths


@dataclass(frozen=True)
class Split:
    known: np.ndarray
    training_rows: np.ndarray
    test_rows: np.ndarray


@dataclass(frozen=True)
class Dataset:
    name: str
    kind: Kind
    samples: Any
    labels: np.ndarray
    digest: str  # of the content, to tell whether saved runs belong to it
    is_test: np.ndarray | None = None  # the data set's own split, where it has one
    first_known: tuple[str, ...] = ()  # the classes of the paper's figures
    published: str | None = None  # the paper's column to show beside ours
    comparable: bool = False  # whether that column came from these very data

    def split(self, number: int, known: int | None, seed: int) -> Split:
        """By default six classes are known, or two thirds of fewer than nine."""
        classes, rng = np.unique(self.labels), np.random.default_rng([seed, number])
        known = known or min(KNOWN_CLASSES, round(2 * len(classes) / 3))
        if not 2 <= known < len(classes):
            raise InputError(
                f"the experiment needs two known classes and an unknown one, but {known} of {len(classes)} are known"
            )
        chosen = np.sort(rng.permutation(classes)[:known])
        if number == 0 and len(self.first_known) == known and np.isin(self.first_known, classes).all():
            chosen = np.array(self.first_known)
        is_test = self.is_test
        if is_test is None:
            is_test = np.zeros(len(self.labels), bool)
            for name in classes:
                members = rng.permutation(np.flatnonzero(self.labels == name))
                is_test[members[round(TRAINING_SHARE * len(members)) :]] = True
        return Split(chosen, np.flatnonzero(~is_test & np.isin(self.labels, chosen)), np.flatnonzero(is_test))

    def narrowed(self, without: Sequence[str], largest: int | None) -> Dataset:
        """Without the named classes and those too small to split, then only the `largest` of the rest."""
        classes, sizes = np.unique(self.labels, return_counts=True)
        if absent := sorted(set(without) - set(classes)):
            raise SettingError(f"there is no class {absent[0]!r} to leave out")
        usable = [name for name in classes[np.argsort(-sizes, kind="stable")] if name not in without]
        usable = usable[: min(largest or len(usable), int((sizes[np.isin(classes, usable)] >= SMALLEST_FAMILY).sum()))]
        rows = np.flatnonzero(np.isin(self.labels, usable))
        if len(rows) == len(self.labels):
            return self
        return replace(
            self,
            samples=take_rows(self.samples, rows),
            labels=self.labels[rows],
            digest=_digest(np.frombuffer(self.digest.encode(), np.uint8), rows),
            is_test=None if self.is_test is None else self.is_test[rows],
            comparable=False,
        )


def mnist(folder: Path, progress: Progress) -> Dataset:
    """From the four gzipped IDX files, which are downloaded into `folder` if it lacks them."""
    for name, md5 in _MNIST_FILES.items():
        if not (folder / name).exists():
            download(_MNIST_URL + name, md5, folder / name, progress)
    x, y, test_x, test_y = (np.frombuffer(gzip.decompress((folder / f).read_bytes()), np.uint8) for f in _MNIST_FILES)
    parts = [(images[16:].reshape(-1, 28, 28), labels[8:].astype(str)) for images, labels in [(x, y), (test_x, test_y)]]
    return replace(_image_benchmark("MNIST", *parts), first_known=tuple("023469"))


def cifar10(folder: Path, progress: Progress) -> Dataset:
    """In grey, from `train.npz` and `test.npz` (grey `images`, `labels`) or else the binary archive, downloaded."""
    if (folder / "train.npz").exists():
        parts = [dict(np.load(folder / f"{part}.npz")) for part in ("train", "test")]
        return _image_benchmark("CIFAR-10", *((part["images"], _CIFAR_CLASSES[part["labels"]]) for part in parts))
    path = folder / _CIFAR_URL.rpartition("/")[2]
    if not path.exists():
        download(_CIFAR_URL, _CIFAR_MD5, path, progress)
    with tarfile.open(path) as archive:
        files = {Path(m.name).name: file.read() for m in archive if (file := archive.extractfile(m))}

    def read(prefix: str) -> tuple[np.ndarray, np.ndarray]:
        data = b"".join(content for name, content in sorted(files.items()) if name.startswith(prefix))
        records = np.frombuffer(data, np.uint8).reshape(-1, 1 + 3 * 32 * 32)
        grey = (np.einsum("c,nchw->nhw", _LUMA, records[:, 1:].reshape(-1, 3, 32, 32)) + 500) // 1000
        return grey.astype(np.uint8), _CIFAR_CLASSES[records[:, 0]]

    return _image_benchmark("CIFAR-10", read("data_batch"), read("test_batch"))


def big2015(folder: Path, progress: Progress) -> Dataset:
    """The logarithms of opcode transitions, in place of the paper's call graphs, which are not public."""
    path = folder / "opcodes.npz"
    if not path.exists():
        raise SettingError(f"BIG 2015 cannot be downloaded: give --data a folder with {path.name} (see docs/paper.md)")
    arrays = np.load(path)
    labels, matrices = arrays["family"], arrays["transitions"]
    groups = arrays["dup_group"] if "dup_group" in arrays else fingerprints(matrices)
    rows = _one_per_group(labels, groups)
    images = np.log1p(matrices[rows], dtype=np.float32)
    return Dataset("BIG 2015", "image", images, labels[rows], _digest(matrices[rows], labels[rows]), published="MC")


NAMED: dict[str, Callable[[Path, Progress], Dataset]] = {"mnist": mnist, "cifar10": cifar10, "big2015": big2015}


def labelled(name: str, kind: Kind, samples: Any, origins: Sequence[Origin]) -> Dataset:
    """The user's own samples, one of each group of duplicates, so that none is both trained on and tested."""
    labels = np.array([origin.family for origin in origins], str)
    featurizer, _ = Recipe("ii").build(kind)
    references = References.of(featurizer.fit(samples).transform(samples), labels, origins)
    rows = _one_per_group(labels, references.duplicate_groups())
    return Dataset(name, kind, take_rows(samples, rows), labels[rows], _digest(references.digests[rows], labels[rows]))


def call_graph_matrices(name: str, programs: Sequence[Program], origins: Sequence[Origin]) -> Dataset:
    """The paper's pipeline for malware: functions are clustered, and the calls among the clusters make an image."""
    readable = [row for row, program in enumerate(programs) if not program.opaque]
    clusters = CallGraphVector(_CLUSTER_BITS)
    matrices = np.array([clusters.matrix(programs[row]) for row in readable])
    return replace(labelled(name, "image", matrices, [origins[row] for row in readable]), published="MC")


def _image_benchmark(name: str, training: tuple[np.ndarray, ...], test: tuple[np.ndarray, ...]) -> Dataset:
    images, labels = (np.concatenate(pair) for pair in zip(training, test, strict=True))
    is_test = np.arange(len(labels)) >= len(training[1])
    return Dataset(name, "image", images, labels, _digest(images, labels), is_test, published=name, comparable=True)


def _one_per_group(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The first row of each group whose rows agree on the label."""
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    disputed = np.bincount(group_of, labels != labels[first][group_of]) > 0
    return np.sort(first[~disputed])


def _digest(*arrays: np.ndarray) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(array.tobytes() for array in arrays))
