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
from kinsift.api.inputs import checked_labels
from kinsift.errors import InputError, ModelError
from kinsift.features.tables import TableFeatures
from kinsift.model.file import container as model_file
from kinsift.model.recipe import Recipe
from kinsift.openset.calibration import Calibration, calibrate
from kinsift.openset.encoders.registry import GRAPH_ENCODERS
from kinsift.openset.methods.networks.assembly import assembled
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
    """A graph is an adjacency matrix, or a pair of one and its nodes' features. Answers have an entry for each node.

    `y` labels a few nodes; the others are None or NaN, or else "unknown" among text labels and -1 among numbers.
    The graph to classify may be the one trained on, or another with the same features.
    """

    def __init__(
        self,
        encoder: str = "gcn",
        *,
        loss: str | None = None,
        detector: str | None = None,
        options: dict[str, Any] | None = None,
        false_unknown_rate: float = 0.05,
        device: str = "auto",
        random_state: int = 0,
    ) -> None:
        self.encoder, self.loss, self.detector, self.options = encoder, loss, detector, options
        self.false_unknown_rate, self.device, self.random_state = false_unknown_rate, device, random_state

    def fit(self, X: Any, y: Any, progress: Progress = silent) -> Self:
        chosen(GRAPH_ENCODERS, self.encoder, "the encoder")
        options, rate = dict(self.options or {}), self.false_unknown_rate
        recipe = Recipe("default", self.encoder, self.loss, self.detector, options, None, rate, None, self.random_state)
        recipe.check()
        graph, labels = _graph(X), pd.Series(list(y), dtype=object)
        if len(labels) != graph.edges.shape[0]:
            raise InputError(f"the graph has {graph.edges.shape[0]} nodes, but there are {len(labels)} labels")
        nodes = np.flatnonzero(~(labels.isna() | labels.isin([-1, "unknown"])))
        if len(nodes) < 2:
            raise InputError("at least two nodes need a label")
        classes, numbers = np.unique(checked_labels(labels[nodes]), return_inverse=True)
        network = assembled(NodeNetwork, self.encoder, self.loss, self.detector, graph=graph, **options)
        held_out = network.fit(TrainingSet(nodes[:, None], numbers, nodes), Run(recipe.seed, self.device, progress))
        return self._adopt(NodeModel(recipe, replace(network, graph=None), classes, calibrate(held_out, rate)))

    def recognize(self, X: Any) -> Recognition:
        """Each node's novelty and nearest label, in one pass over the graph."""
        check_is_fitted(self)
        graph, width = _graph(X), self.model_.network.node_features
        if graph.features.shape[1] != width:
            raise InputError(f"the nodes have {graph.features.shape[1]} features, not {width} as in training")
        found = replace(self.model_.network, graph=graph).recognize(np.arange(graph.edges.shape[0])[:, None])
        return Recognition(found.novelty, self.classes_[found.nearest])

    def predict(self, X: Any) -> np.ndarray:
        found = self.recognize(X)
        return np.where(found.novelty <= self.threshold_, found.nearest, np.array(self.unknown_label_))

    def predict_nearest(self, X: Any) -> np.ndarray:
        return self.recognize(X).nearest

    def novelty_score(self, X: Any) -> np.ndarray:
        return self.recognize(X).novelty

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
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
