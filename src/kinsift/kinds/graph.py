"""Directed graphs, one to a sample."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from kinsift.features.featurizer import Featurizer
from kinsift.features.hashing import hash_texts
from kinsift.kinds.kind import InputKind, Parts, Probe
from kinsift.samples import Kind

_DEGREE_CAP = 6
_WORK_PER_EDGE = 8


class Graphs(InputKind):
    name = "graph"

    def featurizer(self) -> Featurizer:
        from kinsift.features.graphs import GraphFeatures

        return GraphFeatures()

    def packed_featurizer(self, reads: Kind, options: dict[str, Any], seed: int) -> Featurizer | None:
        from kinsift.features.packed.graphs import PackedGraphs

        return PackedGraphs() if reads == "graph" else None

    def resembles(self, guess: Kind) -> bool:
        return True  # the featurizer names each unfit sample

    def collected(self, samples: Any) -> Any:
        return list(samples)

    def _digests(self, samples: Any) -> np.ndarray:
        adjacencies = (sparse.csr_array(graph[0] if isinstance(graph, tuple) else graph) for graph in samples)
        return hash_texts([(edges.indptr.tobytes() + edges.indices.tobytes()).hex() for edges in adjacencies])

    def parts(self, probe: Probe) -> Parts:
        """The edges out of each group of nodes that have the same degrees."""
        adjacency, *features = probe.sample if isinstance(probe.sample, tuple) else (probe.sample,)
        edges = sparse.coo_array(adjacency)
        in_degrees = np.bincount(edges.col, minlength=edges.shape[0])
        out_degrees = np.bincount(edges.row, minlength=edges.shape[0])
        degrees = np.column_stack([in_degrees, out_degrees]).clip(max=_DEGREE_CAP)
        groups, group_of_node = np.unique(degrees, axis=0, return_inverse=True)

        def without(mask: np.ndarray) -> Any:
            kept = mask[group_of_node[edges.row]]
            left = sparse.csr_array((edges.data[kept], (edges.row[kept], edges.col[kept])), edges.shape)
            return (left, *features) if features else left

        words = [*map(str, range(_DEGREE_CAP)), f"{_DEGREE_CAP} or more"]
        names = [f"edges out of nodes with {words[into]} in and {words[out]} out" for into, out in groups]
        return probe.removable("nodes", names, without, _WORK_PER_EDGE * edges.nnz)
