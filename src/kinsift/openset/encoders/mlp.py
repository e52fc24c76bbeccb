"""A plain network for tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from kinsift._util.setting_types import (
    Count,
    Share,
    checked,
)


class MLP(nn.Sequential):
    """Dense layers, each with batch normalisation and ReLU. It maps N x `shape` samples to N x `dimension`.

    Parameters
    ----------
    shape : of one sample, which is flattened.
    dimension : the size of the embedding.
    hidden : the width of each hidden layer.
    dropout : the share of each hidden layer's units that training drops.
    input_dropout : the same for the inputs. It keeps the net from leaning on a few columns that a new class may share.
    """

    @checked
    def __init__(
        self,
        shape: tuple[int, ...],
        dimension: Count = 64,
        hidden: Sequence[Count] = (256,),
        dropout: Share = 0.0,
        input_dropout: Share = 0.1,
    ) -> None:
        widths = [math.prod(shape), *hidden]
        super().__init__(nn.Flatten(), nn.Dropout(input_dropout))
        for inputs, outputs in pairwise(widths):
            self.extend(
                [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(), nn.Dropout(dropout)]
            )
        self.append(nn.Linear(widths[-1], dimension))
