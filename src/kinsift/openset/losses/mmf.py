"""The MMF loss extension (Jia and Chan 2021). With `mu[i, j]` feature `j` of the batch mean of class `i`:

MinF = max_i min_j |mu[i, j]|        MaxF = -min_i max_j |mu[i, j]|        MMF = MinF + MaxF
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from torch import Tensor, nn

from kinsift._util.setting_types import (
    NonNegative,
    checked,
)
from kinsift.openset.losses.class_means import class_means

Reduction = Literal["extreme", "mean"]


class MMFLoss(nn.Module):
    """MMF (Jia and Chan, "MMF: A loss extension for feature learning in open set recognition", 2021).

    It grows the largest feature of each class's mean in the batch, and shrinks its smallest. Called on N x D embeddings
    and N whole-number labels, it returns a scalar, which is unbounded below unless the embeddings are normalised.

    Parameters
    ----------
    reduction : "extreme" takes the worst class, as the paper does. "mean" averages over the classes.
    signed : whether MaxF has a term for the highest value and one for the lowest, in place of the largest magnitude.
    """

    grows_largest = True
    shrinks_smallest = True

    @checked
    def __init__(self, reduction: Reduction = "extreme", signed: bool = False) -> None:
        super().__init__()
        self.reduction, self.signed = reduction, signed

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        means, present, _ = class_means(embeddings, labels)
        magnitudes = means.abs()
        terms = []
        if self.shrinks_smallest:
            terms.append(magnitudes.amin(1))
        if self.grows_largest:
            terms.extend([-means.amax(1), means.amin(1)] if self.signed else [-magnitudes.amax(1)])
        first, *others = (self._over_classes(term, present) for term in terms)
        return sum(others, first)

    def _over_classes(self, values: Tensor, present: Tensor) -> Tensor:
        if self.reduction == "extreme":
            return values.amax()
        weights = 1 / (present[:, None] == present).sum(1).to(values.dtype)
        return (values * weights).sum() / weights.sum()


class MaxFLoss(MMFLoss):
    """The half of MMF that grows each class's largest feature. Its parameters and shapes are `MMFLoss`'s."""

    shrinks_smallest = False


class MinFLoss(MMFLoss):
    """The half of MMF that shrinks each class's smallest feature. Its parameters and shapes are `MMFLoss`'s."""

    grows_largest = False


class WithMMF(nn.Module):
    """`loss + weight * extension`. Called on N x D embeddings and N labels, it returns a scalar.

    Parameters
    ----------
    loss : any module that is called as `loss(embeddings, labels)`.
    weight : the lambda of the MMF paper (Jia and Chan 2021), which uses 0.2 to 0.5.
    extension : by default `MMFLoss()`.
    """

    @checked
    def __init__(
        self, loss: Callable[..., Tensor], weight: NonNegative = 0.2, extension: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.loss, self.weight = loss, weight
        self.extension = MMFLoss() if extension is None else extension

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        return self.loss(embeddings, labels).add(self.extension(embeddings, labels), alpha=self.weight)
