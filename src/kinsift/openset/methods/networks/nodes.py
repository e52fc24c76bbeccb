"""A network on the nodes of one graph."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import torch
from torch import nn

from kinsift._util.fields import unsaved
from kinsift._util.setting_types import Count, NonNegative, Positive
from kinsift.errors import InputError, SettingError
from kinsift.openset.encoders.batches import Rows, Stream
from kinsift.openset.encoders.net import Net
from kinsift.openset.encoders.registry import GRAPH_ENCODERS, build_encoder
from kinsift.openset.methods.networks.base import BatchSize, HoldoutShare, Outputs
from kinsift.openset.methods.networks.graphs import GraphNetwork
from kinsift.openset.methods.networks.network import Network
from kinsift.openset.numerics.ragged import Graph
from kinsift.openset.recognizer import HeldOut, Run, TrainingSet, Vectors
from kinsift.openset.training.trainer import Update, adam

MOST_NODES = 1 << 24  # past this, float32 cannot tell node numbers apart
_OWN_SHARE = 0.3  # how much GraphSAGE first weighs a node against its neighbours
_LATER_LAYERS_SLOWDOWN = 10


@dataclass(kw_only=True)
class NodeNetwork(Network):
    """A sample is a row of one number: that of a node of `graph`.

    Labelled nodes are scarce. So a first fit gives the held-out scores and a second learns from every label, and the
    layers after the first start as the identity and learn slowly.
    """

    title = "a network on nodes"
    encoders = GRAPH_ENCODERS
    flat_encoder_options = tuple(name for name in GraphNetwork.flat_encoder_options if name != "readout")

    steps: Count = 100
    batch_size: BatchSize = 512
    learning_rate: Positive = 1e-2
    weight_decay: NonNegative = 0.02  # an L2 penalty on the first layer, as in Kipf and Welling
    holdout: HoldoutShare = 0.2

    graph: Graph = unsaved()

    def on(self, graph: Graph | None) -> Self:
        """A copy that reads this graph."""
        method = copy.copy(self)
        method.graph = cast(Graph, graph)
        return method

    def default_encoder(self) -> str:
        return "gcn"

    def default_encoder_options(self) -> dict[str, Any]:
        return {"hidden": 64, "layers": 3, "dropout": 0.5, "structure": False, "readout": None}

    def default_detector(self) -> tuple[str, dict[str, Any]]:
        return "energy", {}

    def sample_shape(self, x: Vectors) -> tuple[int, ...]:
        return self.graph.features.shape[1:]

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        if "readout" in self.encoder_options:
            raise SettingError("a readout sums up a whole graph, so a network on nodes has none")
        if self.graph.edges.shape[0] > MOST_NODES:
            raise InputError(f"a graph may have up to {MOST_NODES:,} nodes")
        held_out = self.fit_holding_out(self.holdout, data, run)
        self.fit_holding_out(0, data, run)
        self.guard_floor = float(held_out.known.max())  # the threshold comes from the first fit
        return held_out

    def build(self) -> Net:
        encoder = build_encoder(self.encoder_name, self.shape, self.embedding_size, **self.encoder_arguments)
        _start_as_identity(encoder, self.encoder_arguments["hidden"])
        net = Net(encoder, self.embedding_size, self.n_classes, None)
        if self.loss == "ce":  # which needs no bound on the embeddings
            net.norm = nn.Identity()
        return net

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        loss, later_layers = self.objective(net)
        first_layer = []
        for name, weight in net.named_parameters():
            if name.startswith(("encoder.features", "encoder.roles")):
                first_layer.append(weight)
            else:
                later_layers.append(weight)
        optimizers = [
            torch.optim.Adam(first_layer, self.learning_rate, weight_decay=self.weight_decay, fused=True),
            adam(later_layers, self.learning_rate / _LATER_LAYERS_SLOWDOWN),
        ]
        self.optimize([Update(loss, optimizers)], [self.stream(net, data)], run, static=False)

    def stream(self, net: Net, data: TrainingSet) -> Stream:
        return Stream(self._rows(net, data.x), data.y, self.batch_size)

    def outputs(self, x: Vectors) -> Outputs:
        batch = self._rows(self.net, x).take(torch.arange(x.shape[0]))
        with torch.no_grad():
            embeddings = self.net(batch)
            logits = self.net.head(embeddings)
        return Outputs(embeddings.cpu().numpy(), logits.cpu().numpy())

    def _rows(self, net: Net, x: Vectors) -> Rows:
        encoder: Any = net.encoder
        nodes = np.asarray(x)[:, 0].astype(np.int64)
        return encoder.node_rows(self.graph, nodes, net.device)


def _start_as_identity(encoder: nn.Module, hidden: int) -> None:
    """Make each matrix after the first layer pass on its input, or the mean of its inputs where it joins several."""
    for name, weight in encoder.named_parameters():
        if name.startswith(("convolutions", "project")) and weight.ndim == 2:
            inputs = weight.shape[1] // hidden
            share = _OWN_SHARE if "lin_r" in name else 1 / inputs
            weight.data.copy_(share * torch.eye(len(weight), hidden).repeat(1, inputs))
