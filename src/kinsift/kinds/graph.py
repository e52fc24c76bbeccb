"""Directed graphs, one to a sample."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from kinsift._util.adjacency import checked_adjacency, named_graph, node_names
from kinsift.errors import InputError
from kinsift.features.featurizer import Featurizer, each_sample
from kinsift.features.hashing import hash_texts
from kinsift.features.node_names import are_named
from kinsift.kinds.kind import MOST_PARTS, InputKind, Parts, Probe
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
        return list(each_sample(_with_names, samples))

    def _digests(self, samples: Any) -> np.ndarray:
        return hash_texts([_content(graph[0] if isinstance(graph, tuple) else graph) for graph in samples])

    def parts(self, probe: Probe) -> Parts:
        """The edges out of each group of nodes that have the same degrees. Then the names of single nodes."""
        adjacency, *features = probe.sample if isinstance(probe.sample, tuple) else (probe.sample,)
        edges = sparse.coo_array(adjacency)
        in_degrees = np.bincount(edges.col, minlength=edges.shape[0])
        out_degrees = np.bincount(edges.row, minlength=edges.shape[0])
        degrees = np.column_stack([in_degrees, out_degrees]).clip(max=_DEGREE_CAP)
        groups, group_of_node = np.unique(degrees, axis=0, return_inverse=True)

        names = np.array(node_names(adjacency), object)
        named = _telling_nodes(probe)

        def without(mask: np.ndarray) -> Any:
            kept = mask[group_of_node[edges.row]]
            left = sparse.csr_array((edges.data[kept], (edges.row[kept], edges.col[kept])), edges.shape)
            names_left = names.copy()
            names_left[named[~mask[len(groups) :]]] = ""
            return (left, *features) if features else named_graph(left, names_left.tolist())

        words = [*map(str, range(_DEGREE_CAP)), f"{_DEGREE_CAP} or more"]
        parts = [f"edges out of nodes with {words[into]} in and {words[out]} out" for into, out in groups]
        parts += [f"the name {name}" for name in names[named]]
        return probe.removable("nodes", parts, without, _WORK_PER_EDGE * edges.nnz)


def _with_names(graph: Any) -> Any:
    """In Python, a graph with named nodes is a pair of its adjacency matrix and their names."""
    if not (isinstance(graph, tuple) and len(graph) == 2 and np.ndim(graph[1]) == 1):
        return graph
    edges, names = checked_adjacency(graph[0]), list(map(str, graph[1]))
    if len(names) != edges.shape[0]:
        raise InputError(f"the graph has {edges.shape[0]} nodes, but {len(names)} names")
    return named_graph(edges, names)


def _content(graph: Any) -> str:
    edges = sparse.csr_array(graph)
    return "\0".join([(edges.indptr.tobytes() + edges.indices.tobytes()).hex(), *node_names(graph)])


def _telling_nodes(probe: Probe) -> np.ndarray:
    """The nodes whose names count for the model, the most called first."""
    from kinsift.features.graphs import GraphFeatures

    names, featurizer = node_names(probe.sample), probe.featurizer
    if not (names and isinstance(featurizer, GraphFeatures) and featurizer.name_vocabulary):
        return np.zeros(0, int)
    nodes = np.flatnonzero(are_named(names, featurizer.numbered))
    callers = np.bincount(probe.sample.indices, minlength=len(names))
    return nodes[np.argsort(-callers[nodes], kind="stable")[:MOST_PARTS]]
