"""Encoders by name.

Each is called with the shape of one sample and the embedding's dimension, then its own options. One that takes other
batches than scaled dense arrays has a method `rows(x, device)` that returns `batches.Rows`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from kinsift._util.importing import imported
from kinsift.errors import SettingError

if TYPE_CHECKING:
    from torch import nn

# These take packed rows (`ragged.py`), and are trained by the networks in `methods/networks`.
GRAPH_ENCODERS = {"gcn": "graph:GCN", "graphsage": "graph:GraphSAGE", "jknet": "graph:JKNet"}
TRACE_ENCODERS = {"lstm": "recurrent:LSTMEncoder", "gru": "recurrent:GRUEncoder"}
ENCODERS = {
    "mlp": "mlp:MLP",
    "bump-mlp": "bump_mlp:BumpMLP",
    "cnn": "cnn:FastCNN",
    "pooled-cnn": "cnn:PooledCNN",
    "resnet": "resnet:ResNet",
    "paper-mlp": "paper:PaperMLP",
    "paper-cnn": "paper:PaperCNN",
    **GRAPH_ENCODERS,
    **TRACE_ENCODERS,
}


def check_encoder(name: str) -> None:
    if name not in ENCODERS:
        raise SettingError(f"there is no encoder {name!r}: choose from {', '.join(ENCODERS)}")


def build_encoder(name: str, shape: tuple[int, ...], dimension: int, **options: Any) -> nn.Module:
    check_encoder(name)
    return imported(ENCODERS[name], __package__)(shape, dimension, **options)
