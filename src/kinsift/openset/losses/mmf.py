"""The MMF loss extension (Jia and Chan 2021). With `mu[i, j]` feature `j` of the batch mean of class `i`:

MinF = max_i min_j |mu[i, j]|        MaxF = -min_i max_j |mu[i, j]|        MMF = MinF + MaxF
"""

from __future__ import annotations

from typing import Literal

from torch import Tensor, nn

from kinsift.errors import InputError
from kinsift.openset.losses.class_means import class_means

Reduction = Literal["extreme", "mean"]


class MMFLoss(nn.Module):
    """Grows each class's largest feature and shrinks its smallest. Unbounded below unless embeddings are normalised.

    `reduction="mean"` averages over the classes instead of taking the worst. `signed` gives MaxF one term for the
    highest value and one for the lowest, in place of one for the largest magnitude.
    """

    grows_largest = True
    shrinks_smallest = True

    def __init__(self, reduction: Reduction = "extreme", signed: bool = False) -> None:
        super().__init__()
        if reduction not in ("extreme", "mean"):
            raise InputError(f"reduction is 'extreme' or 'mean', not {reduction!r}")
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
    """The half of MMF that grows each class's largest feature."""

    shrinks_smallest = False


class MinFLoss(MMFLoss):
    """The half of MMF that shrinks each class's smallest feature."""

    grows_largest = False


class WithMMF(nn.Module):
    """`loss + weight * extension`, for any loss on (embeddings, labels). The extension defaults to MMF."""

    def __init__(self, loss: nn.Module, weight: float = 0.2, extension: nn.Module | None = None) -> None:
        super().__init__()
        self.loss, self.weight = loss, weight
        self.extension = MMFLoss() if extension is None else extension

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        return self.loss(embeddings, labels).add(self.extension(embeddings, labels), alpha=self.weight)
