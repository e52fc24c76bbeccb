"""Graphs to packed rows, for the graph encoders."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from scipy import sparse

from kinsift._util.fields import learned
from kinsift.errors import InputError
from kinsift.features.featurizer import Featurizer, each_sample
from kinsift.openset.numerics.ragged import Graph, pack_graphs


@dataclass
class PackedGraphs(Featurizer):
    """A sample is an adjacency matrix, or a pair of one and its nodes' features."""

    node_features: int | None = learned()

    def fit(self, samples: Any) -> Self:
        self.node_features = next((graph.features.shape[1] for graph in each_sample(Graph.of, samples)), 0)
        return self

    def transform(self, samples: Any) -> sparse.csr_array:
        return pack_graphs(each_sample(self._graph, samples))

    def _graph(self, sample: Any) -> Graph:
        graph = Graph.of(sample)
        if self.node_features not in (None, graph.features.shape[1]):
            raise InputError(f"the graph's nodes have {graph.features.shape[1]} features, not {self.node_features}")
        return graph
