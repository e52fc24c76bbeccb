"""A network on whole graphs."""

from __future__ import annotations

from dataclasses import dataclass

from kinsift._util.setting_types import Count, Positive
from kinsift.errors import SettingError
from kinsift.openset.encoders.registry import GRAPH_ENCODERS
from kinsift.openset.methods.networks.base import BatchSize
from kinsift.openset.methods.networks.network import Network
from kinsift.openset.numerics.ragged import unpack_graphs
from kinsift.openset.recognizer import TrainingSet, Vectors


@dataclass(kw_only=True)
class GraphNetwork(Network):
    """Takes rows from `ragged.pack_graphs`."""

    title = "a network on graphs"
    encoders = GRAPH_ENCODERS
    flat_encoder_options = ("hidden", "layers", "readout", "dropout", "structure", "neighbours", "jump")

    steps: Count = 300
    batch_size: BatchSize = 32
    learning_rate: Positive = 5e-3

    def default_encoder(self) -> str:
        return "gcn"

    def sample_shape(self, x: Vectors) -> tuple[int, ...]:
        """That of one node's features."""
        return next(unpack_graphs(x)).features.shape[1:]

    def plan(self, data: TrainingSet) -> None:
        super().plan(data)
        if self.encoder_arguments["readout"] is None:
            raise SettingError("whole graphs need a readout: sum, coarsen or recurrent")
