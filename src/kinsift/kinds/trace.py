"""Traces: sequences of tokens, such as a sandbox's API calls."""

from __future__ import annotations

from collections import Counter
from itertools import compress
from typing import Any

import numpy as np

from kinsift.features.featurizer import Featurizer
from kinsift.features.hashing import hash_texts
from kinsift.kinds.kind import MOST_PARTS, InputKind, Parts, Probe, taken_from
from kinsift.openset.capabilities import Attends
from kinsift.openset.recognizer import Recognizer
from kinsift.samples import Batch, Kind, Origin


class Traces(InputKind):
    name = "sequence"
    pretrains = True

    def featurizer(self) -> Featurizer:
        from kinsift.features.sequences import SequenceFeatures

        return SequenceFeatures()

    def _default_featurizer(self) -> Featurizer:
        from kinsift.features.sequences import SequenceFeatures

        return SequenceFeatures(longest=2, openings=(16, 64, 256), arguments=True, columns_per_trace=2)

    def behaviour_featurizer(self) -> Featurizer:
        from kinsift.features.behaviour import BehaviourTokens

        return BehaviourTokens()

    def packed_featurizer(self, reads: Kind, options: dict[str, Any], seed: int) -> Featurizer | None:
        from kinsift.features.packed.traces import TraceTokens

        return TraceTokens(**taken_from(options, "keep_loops")) if reads == "sequence" else None

    def resembles(self, guess: Kind) -> bool:
        return True  # the featurizer names each unfit sample

    def collected(self, samples: Any) -> Any:
        return list(samples)

    def from_json(self, featurizer: Featurizer, origins: list[Origin], values: list[Any]) -> Batch:
        return Batch("sequence", origins, values)

    def _digests(self, samples: Any) -> np.ndarray:
        return hash_texts(["\0".join(map(str, trace)) for trace in samples])

    def parts(self, probe: Probe) -> Parts:
        """Every occurrence of each of the commonest calls."""
        trace = probe.sample
        calls = [call for call, _ in Counter(trace).most_common(2 * MOST_PARTS)]
        positions = {call: position for position, call in enumerate(calls)}
        part_of_step = np.array([positions.get(call, -1) for call in trace], int)

        def without(mask: np.ndarray) -> list[Any]:
            kept = np.append(mask, True)  # part -1 always stays
            return list(compress(trace, kept[part_of_step]))

        return probe.removable("call", list(map(str, calls)), without, len(trace))

    def attention(self, featurizer: Featurizer, recognizer: Recognizer, sample: Any) -> np.ndarray | None:
        if not isinstance(recognizer, Attends) or not (found := recognizer.attention(featurizer.transform([sample]))):
            return None
        weights = np.zeros(len(sample))
        weights[featurizer.steps_kept(sample)] = found[0]
        return weights
