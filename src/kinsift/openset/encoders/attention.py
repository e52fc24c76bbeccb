"""How much a query attends to each step of a sequence. Each gives log weights, to be normalised over the steps."""

from __future__ import annotations

from typing import ClassVar, Literal

import torch
from torch import Tensor, nn


class Attention(nn.Module):
    """Every step weighs the same. Queries are N x H, states N x T x H, and `present` marks what is not padding."""

    # When a decoder's step attends: before it moves its state, after, or not at all.
    attends: ClassVar[Literal["before", "after", "never"]] = "never"

    def __init__(self, hidden: int) -> None:
        super().__init__()

    def keys(self, states: Tensor) -> Tensor:
        """The part of the score that no query changes."""
        return states

    def forward(self, query: Tensor, keys: Tensor, present: Tensor) -> Tensor:
        return self.score(query, keys, present).masked_fill(~present, -torch.inf)

    def score(self, query: Tensor, keys: Tensor, present: Tensor) -> Tensor:
        return keys.new_zeros(present.shape)


class Additive(Attention):
    """v . tanh(W query + U state) (Bahdanau et al. 2015)."""

    attends = "before"

    def __init__(self, hidden: int) -> None:
        super().__init__(hidden)
        self.of_query, self.of_state = nn.Linear(hidden, hidden // 2), nn.Linear(hidden, hidden // 2, bias=False)
        self.weigh = nn.Linear(hidden // 2, 1, bias=False)

    def keys(self, states: Tensor) -> Tensor:
        return self.of_state(states)

    def score(self, query: Tensor, keys: Tensor, present: Tensor) -> Tensor:
        return self.weigh((self.of_query(query)[:, None] + keys).tanh())[..., 0]


class Global(Attention):
    """query . W state, the "general" score of Luong et al. (2015)."""

    attends = "after"

    def __init__(self, hidden: int) -> None:
        super().__init__(hidden)
        self.of_query = nn.Linear(hidden, hidden, bias=False)

    def score(self, query: Tensor, keys: Tensor, present: Tensor) -> Tensor:
        return (keys @ self.of_query(query)[..., None])[..., 0]


class Local(Global):
    """The same within `reach` steps of a place that the query predicts, under a Gaussian (Luong et al.'s local-p).

    Unlike the paper's, the weights are normalised after the Gaussian, so that they still sum to 1.
    """

    def __init__(self, hidden: int, reach: int) -> None:
        super().__init__(hidden)
        self.reach = reach
        self.place = nn.Sequential(nn.Linear(hidden, hidden), nn.Tanh(), nn.Linear(hidden, 1), nn.Sigmoid())

    def score(self, query: Tensor, keys: Tensor, present: Tensor) -> Tensor:
        centres = self.place(query) * (present.sum(1, keepdim=True) - 1)
        offsets = torch.arange(keys.shape[1], device=keys.device) - centres
        near = super().score(query, keys, present) - offsets.square() / (2 * (self.reach / 2) ** 2)
        return near.masked_fill(offsets.abs() > self.reach, -torch.inf)


AttentionName = Literal["none", "additive", "global", "local"]


def build_attention(name: AttentionName, hidden: int, reach: int) -> Attention:
    if name == "local":
        return Local(hidden, reach)
    return {"none": Attention, "additive": Additive, "global": Global}[name](hidden)
