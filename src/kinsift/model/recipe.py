"""What to train: the user's choices, and the featurizer and recognizer that they stand for."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

from kinsift.errors import SettingError, UnusedSettingWarning
from kinsift.features.featurizer import Featurizer
from kinsift.kinds import kind_named
from kinsift.kinds.kind import InputKind
from kinsift.openset.calibration import Calibration, calibrate
from kinsift.openset.encoders.registry import GRAPH_ENCODERS, TRACE_ENCODERS
from kinsift.openset.methods.registry import Method, method_named
from kinsift.openset.recognizer import HeldOut, Recognizer, TrainingSet
from kinsift.samples import Kind

RULES = ("calibrated", "published")
USUAL_RATE = 0.05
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
    false_unknown_rate: float = USUAL_RATE
    rule: str | None = None  # one of RULES; None leaves it to the method
    seed: int = 0
    max_unknown_named: float | None = None

    @property
    def is_combination(self) -> bool:
        return bool(self._parts)

    @property
    def is_default(self) -> bool:
        return self.method == "default" and not self.is_combination

    @property
    def recalls_samples(self) -> bool:
        """Whether a sample that equals a training sample takes its family. By some views, unrelated programs do."""
        return self.is_default and self.views is None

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
        """For a model file, which holds no code. A detector is data already, and of an encoder the name is left."""
        loss = self.loss
        if not isinstance(loss, str | None):
            from kinsift.openset.losses.saved import SavedLoss

            loss = loss if isinstance(loss, SavedLoss) else SavedLoss.of(loss)
        return replace(self, encoder=_name_of(self.encoder), loss=loss)

    @property
    def registered(self) -> Method:
        return method_named(self.method)

    def check(self) -> None:
        """Refuse choices that no input could make right, before any work is done."""
        if self.registered.name not in ("default", *PREPARING_METHODS) and self.is_combination:
            raise SettingError("give either a method or an encoder, loss and detector, not both")
        if self.method != "default" and self._reads_ragged:
            raise SettingError(f"{self.method} prepares encoders of vectors and images, not {self.encoder}")
        if not 0 < self.false_unknown_rate < 1:
            raise SettingError(f"the false-unknown rate must lie between 0 and 1, not {self.false_unknown_rate}")
        if self.max_unknown_named is not None:
            if not 0 < self.max_unknown_named < 1:
                raise SettingError(
                    f"the share of unknowns named must lie between 0 and 1, not {self.max_unknown_named}"
                )
            if not self.is_default:
                raise SettingError("only the default method can bound the share of unknowns that get a name")
        if self.rule not in (None, *RULES):
            raise SettingError(f"the rule must be {' or '.join(RULES)}, not {self.rule!r}")

    def build(self, kind: Kind) -> tuple[Featurizer, Recognizer]:
        self.check()
        if kind not in self.registered.inputs:
            raise SettingError(f"{self.method} takes {', '.join(self.registered.inputs)} input, not {kind}")
        if self.views is not None and not self.is_default:
            raise SettingError("views apply only to programs under the default method")
        if self.max_unknown_named is not None and kind_named(kind).has_pictures:
            raise SettingError("the default for images leaves no class out, so it cannot bound the unknowns named")
        if self._reads_ragged:
            return self._packed_parts(kind_named(kind))
        return self._featurizer(kind_named(kind)), self._recognizer(kind_named(kind))

    def warn_if_rate_is_unused(self, recognizer: Recognizer) -> None:
        is_published = self.rule == "published" if self.rule else recognizer.prefers_published_rule
        if is_published and self.false_unknown_rate != USUAL_RATE:
            message = (
                f"{self.name} decides by its paper's rule, so the false-unknown rate changes no verdict: "
                'give rule="calibrated" or --rule calibrated'
            )
            warnings.warn(message, UnusedSettingWarning, stacklevel=4)

    def calibrate(self, held_out: HeldOut, data: TrainingSet) -> Calibration:
        return calibrate(held_out, self.false_unknown_rate, data, self.max_unknown_named)

    def _featurizer(self, kind: InputKind) -> Featurizer:
        if self.is_default:
            return kind.default_featurizer(self.views)
        if not isinstance(self.encoder, str | None):
            return kind.featurizer().for_own_encoder()
        return kind.behaviour_featurizer() if self.registered.features == "behaviour" else kind.featurizer()

    def _recognizer(self, kind: InputKind) -> Recognizer:
        if self.method != "default":
            return self.registered.build(**self._parts | self.options)
        if self.is_combination:
            from kinsift.openset.methods.networks.network import network

            return network(self.encoder, self.loss, self.detector, **self.options)
        return kind.default_method(**self.options)

    def _packed_parts(self, kind: InputKind) -> tuple[Featurizer, Recognizer]:
        """For an encoder that reads whole graphs or traces."""
        from kinsift.openset.methods.networks.graphs import GraphNetwork
        from kinsift.openset.methods.networks.traces import TraceNetwork

        options, reads_traces = dict(self.options), self.encoder in TRACE_ENCODERS
        featurizer = kind.packed_featurizer("sequence" if reads_traces else "graph", options, self.seed)
        if featurizer is None:
            takes = "traces" if reads_traces else "graphs or programs"
            raise SettingError(f"the {self.encoder} encoder takes {takes}, not {kind.plural}")
        network = TraceNetwork if reads_traces else GraphNetwork
        return featurizer, network.from_options(self.encoder, self.loss, self.detector, **options)


def _name_of(part: Any) -> str | None:
    if part is None or isinstance(part, str):
        return part
    from kinsift.openset.losses.saved import SavedLoss

    return part.name if isinstance(part, SavedLoss) else type(part).__name__
