"""Programs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from kinsift.features.featurizer import Featurizer
from kinsift.features.hashing import hash_texts
from kinsift.kinds.kind import MOST_PARTS, InputKind, Parts, Probe, taken_from
from kinsift.openset.recognizer import Recognizer
from kinsift.programs.program import EXTRACTOR_VERSION, Program
from kinsift.samples import Kind, Origin


class Programs(InputKind):
    name = "program"
    extractor_version = EXTRACTOR_VERSION
    has_files = True
    takes_goodware = True

    def featurizer(self) -> Featurizer:
        from kinsift.features.call_graph import CallGraphVector

        return CallGraphVector()

    def default_featurizer(self, views: tuple[str, ...] | None = None) -> Featurizer:
        from kinsift.kinship.program_tokens import ProgramTokens

        return ProgramTokens() if views is None else ProgramTokens(views)

    def splitting_featurizer(self) -> Featurizer:
        return self.default_featurizer()

    def behaviour_featurizer(self) -> Featurizer:
        from kinsift.features.behaviour import BehaviourTokens

        return BehaviourTokens()

    def packed_featurizer(self, reads: Kind, options: dict[str, Any], seed: int) -> Featurizer | None:
        from kinsift.features.packed.programs import CallGraphs

        if reads != "graph":
            return None
        return CallGraphs(**taken_from(options, "opcodes", "apis", "token_size", "vector_options"), seed=seed)

    def default_method(self, **options: Any) -> Recognizer:
        from kinsift.kinship.matching.neighbours import token_neighbours

        return token_neighbours(**options)

    def condensed(self, featurizer: Featurizer, samples: Any) -> Any:
        return list(map(featurizer.condense, samples))

    def opaque_reasons(self, samples: Any) -> dict[int, str]:
        return {position: program.opaque for position, program in enumerate(samples) if program.opaque}

    def digests(self, origins: list[Origin], parts: Iterable[Any]) -> np.ndarray:
        return hash_texts([origin.sha256 or origin.id for origin in origins])

    def parts(self, probe: Probe) -> Parts:
        """The calls that each of the busiest functions makes."""
        program: Program = probe.sample
        callers = np.append(program.calls[:, 0], program.import_calls[:, 0])
        call_counts = np.bincount(callers, minlength=len(program.addresses))
        busiest = np.argsort(-call_counts, kind="stable")[:MOST_PARTS]

        def without(mask: np.ndarray) -> Program:
            def kept(sites: np.ndarray) -> np.ndarray:
                return sites[~np.isin(sites[:, 0], busiest[~mask])]

            return replace(program, calls=kept(program.calls), import_calls=kept(program.import_calls))

        names = [f"calls made by {hex(address)}" for address in program.addresses[busiest]]
        return probe.removable("function", names, without, len(program.opcodes))
