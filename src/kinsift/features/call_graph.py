"""The call-graph vector of Hassen and Chan, "Scalable function call graph-based malware classification" (2017)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinsift.features.featurizer import Featurizer
from kinsift.features.hashing import hash_texts, mix
from kinsift.programs.program import Program


@dataclass
class CallGraphVector(Featurizer):
    """Functions per cluster, then calls per ordered pair of clusters, in time linear in the program's size.

    A function's cluster is the MinHash of its opcodes, and an import's the hash of its name. Counts are
    heavy-tailed, so `transform` gives log(1 + count).
    """

    bits: int = 5

    def transform(self, samples: Sequence[Program]) -> np.ndarray:
        return np.log1p(np.array([self.counts(program) for program in samples], np.float32))

    def matrix(self, program: Program) -> np.ndarray:
        """The calls from each cluster to each, as log(1 + count): the MMF paper's picture of a program."""
        size = 1 << self.bits
        return np.log1p(self.counts(program)[size:], dtype=np.float32).reshape(size, size)

    def counts(self, program: Program) -> np.ndarray:
        size = 1 << self.bits
        functions = self._buckets(_min_hashes(program))
        imports = self._buckets(hash_texts(program.imports))
        is_decoded = np.diff(program.bounds) == program.full_sizes
        callers = functions[np.concatenate([program.calls[:, 0], program.import_calls[:, 0]])]
        callees = np.concatenate([functions[program.calls[:, 1]], imports[program.import_calls[:, 1]]])
        vertices = np.bincount(np.concatenate([functions[is_decoded], imports]), minlength=size)
        return np.concatenate([vertices, np.bincount(callers * size + callees, minlength=size * size)])

    def _buckets(self, hashes: np.ndarray) -> np.ndarray:
        return (hashes % np.uint64(1 << self.bits)).astype(np.int64)


def _min_hashes(program: Program) -> np.ndarray:
    hashes = np.zeros(len(program.addresses), np.uint64)
    filled = np.diff(program.bounds) > 0
    if filled.any():
        hashes[filled] = np.minimum.reduceat(mix(program.opcodes), program.bounds[:-1][filled])
    return hashes
