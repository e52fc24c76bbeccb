"""A network on whole graphs."""

from __future__ import annotations

from dataclasses import dataclass

from kinsift.errors import SettingError
from kinsift.openset.encoders.net import Net
from kinsift.openset.encoders.registry import build_encoder
from kinsift.openset.methods.networks.network import Network
from kinsift.openset.numerics.ragged import unpack_graphs
from kinsift.openset.recognizer import HeldOut, Run, TrainingSet


@dataclass(kw_only=True)
class GraphNetwork(Network):
    """Takes rows from `ragged.pack_graphs`."""

    encoder_settings = ("hidden", "layers", "readout", "dropout", "structure", "neighbours", "jump")

    steps: int = 300
    batch_size: int = 32
    learning_rate: float = 5e-3

    node_features: int = 0

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        if self.encoder_options.get("readout", "sum") is None:
            raise SettingError("whole graphs need a readout: sum, coarsen or recurrent")
        self.node_features = next(unpack_graphs(data.x)).features.shape[1]
        return super().fit(data, run)

    def build(self) -> Net:
        encoder = build_encoder(self.encoder or "gcn", (self.node_features,), self.dimension, **self.encoder_options)
        return Net(encoder, self.dimension, self.n_classes, None)
