"""What to train: the user's choices, and the featurizer and recognizer that they stand for."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from kinsift.features.featurizer import Featurizer
from kinsift.openset.encoders.registry import GRAPH_ENCODERS, TRACE_ENCODERS
from kinsift.openset.methods.registry import METHODS, Method
from kinsift.openset.recognizer import Recognizer
from kinsift.samples import Kind

RULES = ("calibrated", "published")
# These prepare whatever encoder, loss and detector they are given.
PREPARING_METHODS = ("aae", "maml", "meta-lstm")


@dataclass(frozen=True)
class Recipe:
    """A named method, or an encoder, loss and detector of the user's choice, or else the default for the input."""

    method: str = "default"
    encoder: Any = None
    loss: Any = None
    detector: Any = None
    options: dict[str, Any] = field(default_factory=dict)
    views: tuple[str, ...] | None = None
    false_unknown_rate: float = 0.05
    rule: str | None = None  # one of RULES; None leaves it to the method
    seed: int = 0

    @property
    def is_combination(self) -> bool:
        return bool(self._parts)

    @property
    def is_default(self) -> bool:
        return self.method == "default" and not self.is_combination

    @property
    def name(self) -> str:
        names = [f"{role} {_name_of(part)}" for role, part in self._parts.items()]
        return ", ".join(names if names and self.method == "default" else [self.method, *names])

    @property
    def _parts(self) -> dict[str, Any]:
        parts = {"encoder": self.encoder, "loss": self.loss, "detector": self.detector}
        return {role: part for role, part in parts.items() if part is not None}

    @property
    def _reads_ragged(self) -> bool:
        return isinstance(self.encoder, str) and self.encoder in GRAPH_ENCODERS | TRACE_ENCODERS

    def as_data(self) -> Recipe:
        """With the user's own objects replaced by their names, for a model file."""
        return replace(self, encoder=_name_of(self.encoder), loss=_name_of(self.loss), detector=_name_of(self.detector))

    @property
    def registered(self) -> Method:
        if self.method not in METHODS:
            close = get_close_matches(str(self.method), METHODS, 1)
            hint = f"did you mean {close[0]!r}? " if close else ""
            raise ValueError(f"there is no method {self.method!r}: {hint}`kinsift methods` lists them")
        return METHODS[self.method]

    def check(self) -> None:
        """Refuse choices that no input could make right, before any work is done."""
        if self.registered.name not in ("default", *PREPARING_METHODS) and self.is_combination:
            raise ValueError("give either a method or an encoder, loss and detector, not both")
        if self.method != "default" and self._reads_ragged:
            raise ValueError(f"{self.method} prepares encoders of vectors and images, not {self.encoder}")
        if not 0 < self.false_unknown_rate < 1:
            raise ValueError(f"the false-unknown rate must lie between 0 and 1, not {self.false_unknown_rate}")
        if self.rule not in (None, *RULES):
            raise ValueError(f"the rule must be {' or '.join(RULES)}, not {self.rule!r}")

    def build(self, kind: Kind) -> tuple[Featurizer, Recognizer]:
        self.check()
        if kind not in self.registered.inputs:
            raise ValueError(f"{self.method} takes {', '.join(self.registered.inputs)} input, not {kind}")
        if self.views is not None and (kind != "program" or not self.is_default):
            raise ValueError("views apply only to programs under the default method")
        try:
            if self._reads_ragged:
                from kinsift.model.packed_parts import ragged_parts

                return ragged_parts(self, kind)
            return self._featurizer(kind), self._recognizer(kind)
        except TypeError as error:
            if not self.options:
                raise
            raise ValueError(f"{self.method} does not take the options {self.options}: {error}") from error

    # The imports are local so that each kind of input loads only the libraries that it needs.
    def _featurizer(self, kind: Kind) -> Featurizer:
        match kind:
            case "program" | "sequence" if getattr(self.registered, "features", None) == "behaviour":
                from kinsift.features.behaviour import BehaviourTokens

                return BehaviourTokens()
            case "program" if self.is_default:
                from kinsift.features.program_tokens import ProgramTokens

                return ProgramTokens() if self.views is None else ProgramTokens(self.views)
            case "program":
                from kinsift.features.call_graph import CallGraphVector

                return CallGraphVector()
            case "table":
                from kinsift.features.tables import TableFeatures

                return TableFeatures()
            case "sequence":
                from kinsift.features.sequences import SequenceFeatures

                return SequenceFeatures()
            case "graph":
                from kinsift.features.graphs import GraphFeatures

                return GraphFeatures()
            case "image":
                from kinsift.features.images import ImageFeatures

                return ImageFeatures()

    def _recognizer(self, kind: Kind) -> Recognizer:
        if self.method != "default":
            return self.registered.build(**self._parts | self.options)
        if self.is_combination:
            from kinsift.openset.methods.networks.network import network

            return network(self.encoder, self.loss, self.detector, **self.options)
        if kind == "program":
            from kinsift.openset.methods.defaults.programs.neighbours import TokenNeighbours

            return TokenNeighbours(**self.options)
        if kind == "image":
            from kinsift.openset.methods.defaults.images import image_default

            return image_default(**self.options)
        return self.registered.build(**self.options)


def _name_of(part: Any) -> str | None:
    return part if part is None or isinstance(part, str) else type(part).__name__
