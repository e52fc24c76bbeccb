"""What several channels need of a program, computed once."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct_pairs, places_in_runs
from kinsift.features.hashing import combine, hash_texts
from kinsift.kinship.channels.channel import Found
from kinsift.kinship.functions.outline import Outline, OutlineSettings
from kinsift.programs.program import Program

_OUTLINE_SLACK = 1.2


class ProgramParts:
    def __init__(self, program: Program, outline_settings: OutlineSettings | None = None) -> None:
        self.program = program
        self.sizes = np.diff(program.bounds)
        self._outline_settings = outline_settings
        self._outline: Outline | None = None

    def outline(self, wanted: NDArray[np.bool_]) -> Outline:
        """Of at least these functions. The last one serves again if it holds them, and not much besides."""
        if self._outline is not None:
            held = self._outline.wanted
            if held[wanted].all() and self.sizes[held].sum() <= _OUTLINE_SLACK * self.sizes[wanted].sum():
                return self._outline
        self._outline = Outline(self.program, wanted, self._outline_settings)
        return self._outline

    @cached_property
    def function_hashes(self) -> np.ndarray:
        program, filled = self.program, np.flatnonzero(self.sizes)
        places = places_in_runs(self.sizes)
        hashes = np.zeros(len(self.sizes), np.uint64)
        if len(filled):
            hashes[filled] = np.add.reduceat(combine(program.shapes, places), program.bounds[filled])
        return hashes

    @cached_property
    def call_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The callers and callees of the distinct calls."""
        callers, callees = distinct_pairs(*self.program.calls.T).T
        return callers, callees

    @cached_property
    def import_hashes(self) -> np.ndarray:
        return hash_texts(self.program.imports)


def neighbouring_pairs(hashes: np.ndarray, functions: np.ndarray) -> Found:
    """A hash of each two neighbours that stand in one function."""
    within = functions[:-1] == functions[1:]
    return combine(hashes[:-1], hashes[1:])[within], functions[:-1][within]
