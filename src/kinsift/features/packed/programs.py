"""Programs to packed call graphs, whose nodes are their functions and imports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    Count,
    check_settings,
)
from kinsift.errors import SettingError
from kinsift.features.featurizer import Featurizer
from kinsift.features.hashing import combine, hash_texts
from kinsift.openset.numerics.ragged import Graph, pack_graphs
from kinsift.programs.program import Program

_GRAPH_METHODS = ("line", "dngr")
_MOST_LEARNED_FROM = 500_000  # opcodes or import calls, in all
_MOST_APIS = 4096
_MOST_CO_CALLS = 64  # a function that calls more imports says little of any pair


@dataclass
class TokenVectors:
    """Learned vectors for some hashes. Any other gets a fixed pattern of +1 and -1 from its own bits."""

    tokens: np.ndarray  # sorted
    vectors: np.ndarray

    def of(self, hashes: np.ndarray) -> np.ndarray:
        cells = np.broadcast_arrays(hashes[:, None], np.arange(self.vectors.shape[1]))
        vectors = (combine(*cells) >> np.uint64(63)).astype(np.float32) * 2 - 1
        known = np.isin(hashes, self.tokens)
        vectors[known] = self.vectors[np.searchsorted(self.tokens, hashes[known])]
        return vectors


@dataclass
class CallGraphs(Featurizer):
    """A function's features are the mean vector of its opcodes and its size. An import's are its API's vector."""

    opcodes: Literal["hashed", "skip-gram", "glove"] = "hashed"
    apis: Literal["hashed", "skip-gram", "glove", "line", "dngr"] = "hashed"
    token_size: Count = 32
    vector_options: dict[str, Any] = field(default_factory=dict)
    seed: int = 0

    opcode_vectors: TokenVectors | None = learned()
    api_vectors: TokenVectors | None = learned()

    def __post_init__(self) -> None:
        check_settings(self)
        if self.vector_options and self.opcodes == self.apis == "hashed":
            raise SettingError("vector_options apply only where opcodes or apis is other than hashed")

    def fit(self, samples: Sequence[Program]) -> Self:
        # In an order of their own, so that the vectors never depend on that of the files.
        programs = sorted(samples, key=lambda p: (len(p.opcodes), int(p.opcodes.sum()), p.imports))
        self.opcode_vectors = self._learned(self.opcodes, [(p.opcodes, p.bounds) for p in programs])
        self.api_vectors = self._learned(self.apis, list(map(_import_calls, programs)))
        return self

    def transform(self, samples: Sequence[Program]) -> sparse.csr_array:
        return pack_graphs(map(self.graph, samples))

    def graph(self, program: Program) -> Graph:
        assert self.opcode_vectors is not None and self.api_vectors is not None, "fit comes first"
        functions, size = len(program.addresses), self.token_size
        nodes = functions + len(program.imports)
        calls_to_imports = program.import_calls + np.array([0, functions], np.int32)  # imports follow the functions
        callers, callees = np.concatenate([program.calls, calls_to_imports]).T
        edges = sparse.csr_array((np.ones(len(callers), bool), (callers, callees)), (nodes, nodes)).astype(np.float32)
        distinct, numbers = np.unique(program.opcodes, return_inverse=True)
        uses = sparse.csr_array(
            (np.ones(len(numbers), np.float32), numbers, program.bounds), (functions, len(distinct))
        )
        lengths = np.diff(program.bounds)
        features = np.zeros((nodes, 2 * size + 1), np.float32)
        features[:functions, 0] = np.log1p(lengths) / 2
        features[:functions, 1 : size + 1] = uses @ self.opcode_vectors.of(distinct) / np.maximum(lengths, 1)[:, None]
        features[functions:, size + 1 :] = self.api_vectors.of(hash_texts(program.imports))
        return Graph(edges, features)

    def _learned(self, method: str, programs: list[tuple[np.ndarray, np.ndarray]]) -> TokenVectors:
        """From each program's tokens, and the bounds of its functions among them."""
        nothing = TokenVectors(np.empty(0, np.uint64), np.empty((0, self.token_size), np.float32))
        if method == "hashed":
            return nothing
        from kinsift.openset.embeddings.registry import build_embedding
        from kinsift.openset.embeddings.tokens import standardised

        sequences = _functions(programs, np.random.default_rng(self.seed))
        if not sequences:
            return nothing
        learner = build_embedding(method, self.token_size, self.seed, self.vector_options)
        if method not in _GRAPH_METHODS:
            learner.fit(sequences)
            return TokenVectors(learner.tokens_.astype(np.uint64), standardised(learner.vectors_))
        apis, graph = co_call_graph(sequences)
        return TokenVectors(apis, standardised(learner.fit_transform(graph))) if graph.nnz else nothing


def co_call_graph(functions: Sequence[np.ndarray]) -> tuple[np.ndarray, sparse.csr_array]:
    """The APIs that some function calls with another, and for each pair log(1 + the functions that call both)."""
    called = [np.unique(calls) for calls in functions]
    called = [calls for calls in called if 1 < len(calls) <= _MOST_CO_CALLS]
    apis, numbers = np.unique(np.concatenate([np.empty(0, np.uint64), *called]), return_inverse=True)
    bounds = np.cumsum([0, *map(len, called)])
    calls = sparse.csr_array((np.ones(len(numbers)), numbers, bounds), (len(called), len(apis)))
    common = np.sort(np.argsort(-calls.sum(0), kind="stable")[:_MOST_APIS])
    together = sparse.triu(calls[:, common].T @ calls[:, common], 1, "csr").log1p()
    return apis[common], together + together.T


def _import_calls(program: Program) -> tuple[np.ndarray, np.ndarray]:
    callers, imports = program.import_calls[np.argsort(program.import_calls[:, 0], kind="stable")].T
    return hash_texts(program.imports)[imports], np.searchsorted(callers, np.arange(len(program.addresses) + 1))


def _functions(programs: list[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator) -> list[np.ndarray]:
    """The tokens of each function that has several: all of them, or a random share if there are too many."""
    share = _MOST_LEARNED_FROM / max(sum(len(tokens) for tokens, _ in programs), 1)
    return [
        tokens[bounds[function] : bounds[function + 1]]
        for tokens, bounds in programs
        for function in np.flatnonzero((np.diff(bounds) > 1) & (rng.random(len(bounds) - 1) < share))
    ]
