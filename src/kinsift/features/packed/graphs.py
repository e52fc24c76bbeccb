"""Graphs to packed rows, for the graph encoders."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from scipy import sparse

from kinsift.features.featurizer import Featurizer
from kinsift.openset.numerics.ragged import Graph, pack_graphs


@dataclass
class PackedGraphs(Featurizer):
    """A sample is an adjacency matrix, or a pair of one and its nodes' features."""

    node_features: int | None = None

    def fit(self, samples: Any) -> Self:
        self.node_features = next((graph.features.shape[1] for graph in self._graphs(samples, None)), 0)
        return self

    def transform(self, samples: Any) -> sparse.csr_array:
        return pack_graphs(self._graphs(samples, self.node_features))

    def _graphs(self, samples: Any, width: int | None) -> Iterator[Graph]:
        for position, sample in enumerate(samples):
            graph = Graph.of(sample, f"graph {position}")
            if width not in (None, graph.features.shape[1]):
                raise ValueError(f"the nodes of graph {position} have {graph.features.shape[1]} features, not {width}")
            yield graph
