"""A network on the nodes of one graph."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from kinsift.errors import InputError
from kinsift.openset.detectors.confidence import Energy
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.encoders.batches import Stream
from kinsift.openset.encoders.net import Net
from kinsift.openset.encoders.registry import build_encoder
from kinsift.openset.methods.networks.graphs import GraphNetwork
from kinsift.openset.methods.networks.network import Network, Outputs
from kinsift.openset.numerics.ragged import Graph
from kinsift.openset.recognizer import HeldOut, Run, TrainingSet, Vectors
from kinsift.openset.training.trainer import Update, adam

MOST_NODES = 1 << 24  # past this, float32 cannot tell node numbers apart
_OWN_SHARE = 0.3  # how much GraphSAGE first weighs a node against its neighbours
_ENCODER_DEFAULTS = {"hidden": 64, "layers": 3, "dropout": 0.5, "structure": False}


@dataclass(kw_only=True)
class NodeNetwork(Network):
    """A sample is a row of one number: that of a node of `graph`.

    Labelled nodes are scarce. So a first fit gives the held-out scores and a second learns from every label, and the
    layers after the first start as the identity and learn slowly.
    """

    encoder_settings = tuple(name for name in GraphNetwork.encoder_settings if name != "readout")

    detector: Detector = field(default_factory=Energy)
    steps: int = 100
    batch_size: int = 512
    learning_rate: float = 1e-2
    weight_decay: float = 0.02  # an L2 penalty on the first layer, as in Kipf and Welling
    holdout: float = 0.2

    graph: Graph | None = field(default=None, metadata={"saved": False}, repr=False)
    node_features: int = 0

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        assert self.graph is not None, "set the graph first"
        if self.graph.edges.shape[0] > MOST_NODES:
            raise InputError(f"a graph may have up to {MOST_NODES:,} nodes")
        self.node_features = self.graph.features.shape[1]
        held_out, share = Network.fit(replace(self), data, run), self.holdout
        self.holdout = 0
        super().fit(data, run)
        self.holdout = share
        return held_out

    def build(self) -> Net:
        options: dict[str, Any] = _ENCODER_DEFAULTS | self.encoder_options | {"readout": None}
        encoder = build_encoder(self.encoder or "gcn", (self.node_features,), self.dimension, **options)
        for name, weight in encoder.named_parameters():
            if name.startswith(("convolutions", "project")) and weight.ndim == 2:
                copies = weight.shape[1] // options["hidden"]
                share = _OWN_SHARE if "lin_r" in name else 1 / copies
                weight.data.copy_(share * torch.eye(len(weight), options["hidden"]).repeat(1, copies))
        net = Net(encoder, self.dimension, self.n_classes, None)
        if self.loss == "ce":  # which needs no bound on the embeddings
            net.norm = nn.Identity()
        return net

    def learn(self, net: Net, data: TrainingSet, run: Run) -> None:
        loss, later = self.objective(net)
        first: list[nn.Parameter] = []
        for name, weight in net.named_parameters():
            (first if name.startswith(("encoder.features", "encoder.roles")) else later).append(weight)
        optimizers = [
            torch.optim.Adam(first, self.learning_rate, weight_decay=self.weight_decay, fused=True),
            adam(later, self.learning_rate / 10),
        ]
        self.descend([Update(loss, optimizers)], [self.stream(net, data)], run)

    def stream(self, net: Net, data: TrainingSet) -> Stream:
        return Stream(self._rows(net, data.x), data.y, self.batch_size)

    def outputs(self, x: Vectors) -> Outputs:
        with torch.no_grad():
            embeddings = self.net(self._rows(self.net, x).take(torch.arange(x.shape[0])))
            return Outputs(embeddings.cpu().numpy(), self.net.head(embeddings).cpu().numpy())

    def _rows(self, net: Net, x: Vectors) -> Any:
        encoder: Any = net.encoder
        return encoder.node_rows(self.graph, np.asarray(x)[:, 0].astype(np.int64), net.device)
