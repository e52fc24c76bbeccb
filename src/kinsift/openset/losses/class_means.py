"""The mean embedding of each class in a batch."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from kinsift.errors import InputError

# Up to this batch size, one mean per sample costs a GPU less than waiting to learn which classes are present.
_LARGEST_STATIC_BATCH = 1024


class ClassMeans(NamedTuple):
    """`means[i]` belongs to class `labels[i]`, and sample `n` to `means[row_of[n]]`. On a GPU a class may repeat."""

    means: Tensor
    labels: Tensor
    row_of: Tensor


def check_batch(embeddings: Tensor, labels: Tensor) -> None:
    if embeddings.ndim != 2 or labels.shape != embeddings.shape[:1] or not len(labels):
        raise InputError(
            f"expected N x D embeddings and N labels, N > 0; got {tuple(embeddings.shape)} and {tuple(labels.shape)}"
        )


def class_means(embeddings: Tensor, labels: Tensor) -> ClassMeans:
    """Classes absent from the batch are left out."""
    check_batch(embeddings, labels)
    if labels.is_cuda and len(labels) <= _LARGEST_STATIC_BATCH:
        present, row_of = labels, torch.arange(len(labels), device=labels.device)
    else:
        present, row_of = labels.unique(return_inverse=True)
    members = (present[:, None] == labels).to(embeddings.dtype)
    return ClassMeans(members.div_(members.sum(1, keepdim=True)) @ embeddings, present, row_of)


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Between each row of `a` and each of `b`."""
    middle = b.detach().mean(0)  # far from the origin, the expansion below would cancel away its digits
    a, b = a - middle, b - middle
    return (a.square().sum(1, keepdim=True) + b.square().sum(1)).addmm(a, b.T, alpha=-2).clamp(min=0)
