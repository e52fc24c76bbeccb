"""Random projections (Dahl, Stokes, Deng and Yu, "Large-scale malware classification using random projections and
neural networks", 2013).

Of d sparse features, those with the most mutual information with the class are kept. A matrix of 0, 1 and -1 with
P(0) = 1 - 1 / sqrt(d) projects them to a few dense values, on which a network is trained. Memory follows the features
that occur, not the number of columns.

The paper knows no unknown class: the distance to the nearest embedding is added as the novelty, and the published
rule passes 95% of known samples. It keeps 179,000 features and projects to 4,000 values; the defaults are smaller.
Enrolment keeps the features chosen in training. Checked against the survey and a summary of the paper.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from kinsift._util.checks import check_names
from kinsift._util.fields import learned, setting_names
from kinsift._util.setting_types import (
    Count,
    check_settings,
)
from kinsift.errors import InputError
from kinsift.openset.detectors.detector import Detector, unfitted
from kinsift.openset.detectors.knn import KNearest
from kinsift.openset.methods.networks.classifier import Classifier
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors
from kinsift.openset.training.samples import blocks, dense, flat

_BLOCK = 2048


def mutual_information(present: sparse.csr_array, y: np.ndarray) -> np.ndarray:
    """In nats, between each 0-or-1 column and the class. Only the classes that hold a column cost time for it."""
    total, sizes = len(y), np.bincount(y)
    counts = (sparse.csr_array((np.ones(total, np.float32), (y, np.arange(total)))) @ present).tocoo()
    held, size = counts.data.astype(np.float64), sizes[counts.row]
    holders, within = (np.bincount(counts.col, each, present.shape[1]) for each in (held, _information(held, size)))
    return (_information(holders, total) - within) / total


def sparse_signs(features: int, projections: int, seed: int) -> sparse.csr_array:
    rng = np.random.default_rng(seed)
    matrix = sparse.random_array((features, projections), density=features**-0.5, format="csr", dtype="f4", rng=rng)
    matrix.data[:] = rng.choice([-1, 1], matrix.nnz)
    return matrix


def _information(part: np.ndarray, whole: Any) -> np.ndarray:
    """`whole` times the entropy of a coin with the chance part / whole."""
    return xlogy(whole, whole) - xlogy(part, part) - xlogy(whole - part, whole - part)


@dataclass(kw_only=True)
class ProjectedNetwork(Classifier):
    fewest_classes = 1

    def new_detector(self) -> Detector:
        return KNearest()


@dataclass(kw_only=True)
class RandomProjection(Recognizer):
    most_features: Count = 100_000
    projections: Count = 1024
    network_options: dict[str, Any] = field(default_factory=dict)

    kept: np.ndarray = learned(unfitted)  # sorted columns
    matrix: sparse.csr_array | None = learned()
    network: ProjectedNetwork = learned()

    def __post_init__(self) -> None:
        check_settings(self)
        ProjectedNetwork(**self.network_options)  # to refuse a wrong value before any work

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        run.progress("selecting features", 0, 0)
        x = flat(data.x)
        present = sparse.csr_array(x > 0) if isinstance(x, np.ndarray) else x
        occurring = np.arange(x.shape[1]) if isinstance(x, np.ndarray) else np.unique(x.indices)
        if not len(occurring):
            raise InputError("no sample has any feature")
        self.kept = occurring
        if len(occurring) > self.most_features:
            information = mutual_information(_columns(present, occurring).astype(bool), data.y)
            self.kept = np.sort(occurring[np.argsort(-information, kind="stable")[: self.most_features]])
        self.matrix = sparse_signs(len(self.kept), min(self.projections, 64 + 2 * len(self.kept)), run.seed)
        self.network = ProjectedNetwork(**self.network_options)
        return self.network.fit(self._projected(data), run)

    def refit(self, data: TrainingSet, run: Run) -> HeldOut:
        return self.network.refit(self._projected(data), run)

    def recognize(self, x: Vectors) -> Recognition:
        return self.network.recognize(self.project(x))

    def embed(self, x: Vectors) -> Vectors:
        return self.network.embed(self.project(x))

    def project(self, x: Vectors) -> np.ndarray:
        assert self.matrix is not None
        projected = np.empty((x.shape[0], self.matrix.shape[1]), np.float32)
        for block in blocks(x.shape[0], _BLOCK):
            projected[block] = dense(_columns(flat(x[block]), self.kept) @ self.matrix)
        return projected

    def _projected(self, data: TrainingSet) -> TrainingSet:
        return replace(data, x=self.project(data.x), background=None, unlabelled=None)


def random_projection(**options: Any) -> RandomProjection:
    """The network's options stand beside the method's own."""
    own_names = ("most_features", "projections")
    check_names(options, [*own_names, *setting_names(ProjectedNetwork)], "random-projection")
    own = {name: options.pop(name) for name in own_names if name in options}
    return RandomProjection(**own, network_options=options)


def _columns(x: Vectors, columns: np.ndarray) -> Vectors:
    """SciPy's own indexing allocates a number for every column, and hashed tokens have 2^62 of them."""
    if isinstance(x, np.ndarray):
        return x[:, columns]
    places = np.searchsorted(columns, x.indices).clip(max=len(columns) - 1)
    found = columns[places] == x.indices
    bounds = np.concatenate([[0], found.cumsum()])[x.indptr]
    return sparse.csr_array((x.data[found], places[found], bounds), shape=(x.shape[0], len(columns)))
