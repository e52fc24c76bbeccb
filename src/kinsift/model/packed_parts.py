"""The featurizer and network that a graph or trace encoder stands for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from kinsift.features.featurizer import Featurizer
from kinsift.features.packed.graphs import PackedGraphs
from kinsift.features.packed.programs import CallGraphs
from kinsift.features.packed.traces import TraceTokens
from kinsift.openset.encoders.registry import TRACE_ENCODERS
from kinsift.openset.methods.networks.assembly import assembled
from kinsift.openset.methods.networks.graphs import GraphNetwork
from kinsift.openset.methods.networks.traces import TraceNetwork
from kinsift.openset.recognizer import Recognizer
from kinsift.samples import PLURALS, Kind

if TYPE_CHECKING:
    from kinsift.model.recipe import Recipe


def ragged_parts(recipe: Recipe, kind: Kind) -> tuple[Featurizer, Recognizer]:
    options, reads_traces = dict(recipe.options), recipe.encoder in TRACE_ENCODERS

    def taken(*names: str) -> dict[str, Any]:
        return {name: options.pop(name) for name in names if name in options}

    featurizer: Featurizer
    match kind, reads_traces:
        case "sequence", True:
            featurizer = TraceTokens(**taken("keep_loops"))
        case "graph", False:
            featurizer = PackedGraphs()
        case "program", False:
            featurizer = CallGraphs(**taken("opcodes", "apis", "token_size", "vector_options"), seed=recipe.seed)
        case _:
            takes = "traces" if reads_traces else "graphs or programs"
            raise ValueError(f"the {recipe.encoder} encoder takes {takes}, not {PLURALS[kind]}")
    network = TraceNetwork if reads_traces else GraphNetwork
    return featurizer, assembled(network, recipe.encoder, recipe.loss, recipe.detector, **options)
