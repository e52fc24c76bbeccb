"""Encoders by name.

Each is called with the shape of one sample and the embedding's dimension, then its own options. Its keyword-only
parameters are constants of its design: a model saves them, but they are not offered as options. One that takes other
batches than scaled dense arrays inherits from `batches.ReadsPackedRows`.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from kinsift._util.checks import check_names, chosen
from kinsift._util.importing import imported

if TYPE_CHECKING:
    from torch import nn

VECTOR_ENCODERS = {
    "mlp": "mlp:MLP",
    "bump-mlp": "bump_mlp:BumpMLP",
    "cnn": "cnn:FastCNN",
    "pooled-cnn": "cnn:PooledCNN",
    "resnet": "resnet:ResNet",
    "paper-mlp": "paper:PaperMLP",
    "paper-cnn": "paper:PaperCNN",
}
# These take packed rows (`ragged.py`), and are trained by the networks in `methods/networks`.
GRAPH_ENCODERS = {"gcn": "graph:GCN", "graphsage": "graph:GraphSAGE", "jknet": "graph:JKNet"}
TRACE_ENCODERS = {"lstm": "recurrent:LSTMEncoder", "gru": "recurrent:GRUEncoder"}
ENCODERS = VECTOR_ENCODERS | GRAPH_ENCODERS | TRACE_ENCODERS


def encoder_arguments(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The user's options, with today's default for every other argument but the shape and the dimension."""
    parameters = _parameters(_encoder_class(name))
    del parameters["self"], parameters["shape"], parameters["dimension"]
    offered = [key for key, parameter in parameters.items() if parameter.kind != parameter.KEYWORD_ONLY]
    check_names(options, offered, f"the encoder {name}")
    return {key: options.get(key, parameter.default) for key, parameter in parameters.items()}


def build_encoder(name: str, shape: tuple[int, ...], dimension: int, **arguments: Any) -> nn.Module:
    return _encoder_class(name)(shape, dimension, **arguments)


def _encoder_class(name: str) -> Any:
    return imported(chosen(ENCODERS, name, "the encoder"), __package__)


def _parameters(encoder: Any) -> dict[str, inspect.Parameter]:
    """Those of its constructor, where `**options` stands for those of its base class."""
    parameters = dict(inspect.signature(encoder.__init__).parameters)
    if parameters.pop("options", None) is None:
        return parameters
    return _parameters(encoder.__base__) | parameters
