"""Naming the nodes of one large graph, or calling them unknown."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from kinsift._util.checks import chosen
from kinsift._util.progress import Progress, silent
from kinsift._util.setting_types import (
    CountOrZero,
    check_values,
)
from kinsift.api.inputs import checked_labels
from kinsift.errors import InputError, ModelError
from kinsift.features.tables import TableFeatures
from kinsift.model.file import container as model_file
from kinsift.model.recipe import Recipe
from kinsift.model.saving import holds_later_work
from kinsift.openset.calibration import Calibration, calibrate
from kinsift.openset.encoders.registry import GRAPH_ENCODERS
from kinsift.openset.methods.networks.nodes import NodeNetwork
from kinsift.openset.numerics.ragged import Graph
from kinsift.openset.recognizer import Recognition, Run, TrainingSet, Vectors

_SPARSE_BELOW = 0.1  # the share of features that are not zero


@dataclass(frozen=True)
class NodeModel:
    recipe: Recipe
    network: NodeNetwork
    classes: np.ndarray
    calibration: Calibration

    @property
    def unknown_label(self) -> str | int:
        return "unknown" if self.classes.dtype.kind == "U" else -1


class NodeClassifier(BaseEstimator):
    """Name the class of each node of one graph from a few labelled nodes, or say that it is like none of them.

    X is a graph of N nodes: an N x N adjacency matrix, dense or sparse, or a pair of one and N x F node features. The
    graph to classify may be the one trained on, or another with the same features. Answers have N entries.

    Parameters
    ----------
    encoder : "gcn" (Kipf and Welling, "Semi-supervised classification with graph convolutional networks", 2017),
        "graphsage" (Hamilton, Ying and Leskovec, "Inductive representation learning on large graphs", 2017) or "jknet"
        (Xu et al., "Representation learning on graphs with jumping knowledge networks", 2018).
    loss, detector : by name, as for `OpenSetClassifier`. By default "ce" and "energy".
    options : further settings of the network, such as `steps`, `hidden` and `layers`.
    false_unknown_rate : the share of known classes' nodes that may be called unknown.
    device : where the network trains. "auto" takes a GPU if there is one.
    random_state : the same data and seed give the same model.

    Attributes
    ----------
    classes_, unknown_label_, threshold_ : the known labels, the unknown one, and the score above which it is given.
    """

    def __init__(
        self,
        encoder: str = "gcn",
        *,
        loss: Any = None,
        detector: Any = None,
        options: dict[str, Any] | None = None,
        false_unknown_rate: float = 0.05,
        device: str = "auto",
        random_state: CountOrZero = 0,
    ) -> None:
        self.encoder, self.loss, self.detector, self.options = encoder, loss, detector, options
        self.false_unknown_rate, self.device, self.random_state = false_unknown_rate, device, random_state

    def fit(self, X: Any, y: Any, progress: Progress = silent) -> Self:
        """`y` has N labels. A node without one has None or NaN, or else "unknown" among text and -1 among numbers."""
        check_values(type(self), self.get_params(deep=False))
        chosen(GRAPH_ENCODERS, self.encoder, "the encoder")
        options, rate = dict(self.options or {}), self.false_unknown_rate
        parts: dict[str, Any] = {"encoder": self.encoder, "loss": self.loss, "detector": self.detector}
        recipe = Recipe(**parts, options=options, false_unknown_rate=rate, seed=self.random_state)
        recipe.check()
        graph, labels = _graph(X), pd.Series(list(y), dtype=object)
        if len(labels) != graph.edges.shape[0]:
            raise InputError(f"the graph has {graph.edges.shape[0]} nodes, but there are {len(labels)} labels")
        nodes = np.flatnonzero(~(labels.isna() | labels.isin([-1, "unknown"])))
        if len(nodes) < 2:
            raise InputError("at least two nodes need a label")
        classes, numbers = np.unique(checked_labels(labels[nodes]), return_inverse=True)
        network = NodeNetwork.from_options(self.encoder, self.loss, self.detector, **options).on(graph)
        held_out = network.fit(TrainingSet(nodes[:, None], numbers, nodes), Run(recipe.seed, self.device, progress))
        return self._adopt(NodeModel(recipe, network.on(None), classes, calibrate(held_out, rate)))

    def recognize(self, X: Any) -> Recognition:
        """Each node's novelty and nearest label, in one pass over the graph."""
        check_is_fitted(self)
        graph, width = _graph(X), self.model_.network.shape[0]
        if graph.features.shape[1] != width:
            raise InputError(f"the nodes have {graph.features.shape[1]} features, not {width} as in training")
        found = self.model_.network.on(graph).recognize(np.arange(graph.edges.shape[0])[:, None])
        return Recognition(found.novelty, self.classes_[found.nearest])

    def predict(self, X: Any) -> np.ndarray:
        """For each node a known label, or `unknown_label_`."""
        found = self.recognize(X)
        return np.where(found.novelty <= self.threshold_, found.nearest, np.array(self.unknown_label_))

    def predict_nearest(self, X: Any) -> np.ndarray:
        """For each node the closest known label, however far it is."""
        return self.recognize(X).nearest

    def novelty_score(self, X: Any) -> np.ndarray:
        """For each node a number: higher is more novel."""
        return self.recognize(X).novelty

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        if holds_later_work(Path(path)):
            raise ModelError(f"{path} is a model that holds enrolments or corrections: choose another name")
        model_file.write(replace(self.model_, recipe=self.model_.recipe.as_data()), Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        model = model_file.read(Path(path))
        if not isinstance(model, NodeModel):
            raise ModelError(f"{path} is not a model of nodes")
        recipe = model.recipe
        settings = {"options": recipe.options or None, "false_unknown_rate": recipe.false_unknown_rate}
        classifier = cls(recipe.encoder, loss=recipe.loss, detector=recipe.detector, random_state=recipe.seed)
        return classifier.set_params(**settings)._adopt(model)

    def _adopt(self, model: NodeModel) -> Self:
        self.model_, self.classes_, self.unknown_label_ = model, model.classes, model.unknown_label
        self.threshold_ = model.calibration.threshold
        return self


def table_features(table: Any) -> Vectors:
    """Node features from a table's columns. Flags stay sparse 0s and 1s, on which the networks learn best."""
    if isinstance(table, pd.DataFrame) and table.isin([0, 1]).all(axis=None):
        return table.to_numpy(np.float32)
    return TableFeatures().fit(table).transform(table)


def _graph(given: Any) -> Graph:
    edges, features = Graph.of(given)
    if isinstance(features, np.ndarray) and np.count_nonzero(features) < _SPARSE_BELOW * features.size:
        features = sparse.csr_array(features)
    return Graph(edges, features)
