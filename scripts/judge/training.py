"""The judge's networks as PyTorch trains them, all side by side."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kinsift.kinship.judge.network import Networks, Scaling, compressed
from kinsift.openset.encoders.batches import Batch, DenseRows, Stream
from kinsift.openset.recognizer import Run
from kinsift.openset.training.trainer import CPU, Update, adam, one_cycle, seeded, train

BATCH = 256
SMALLEST_UNIT = 0.02  # of a fact that is mostly 0
_MASKS = 4096  # drawn once, since drawing them at each step takes longer than the step


class Settings(NamedTuple):
    networks: int = 8
    widths: tuple[int, int] = (64, 32)
    epochs: int = 8
    dropped_facts: float = 0.3  # so that no verdict rests on a fact that holds for some runtimes only
    learning_rate: float = 4e-3
    weight_decay: float = 1.0
    seed: int = 0


class _Ensemble(nn.Module):
    def __init__(self, count: int, widths: list[int]) -> None:
        super().__init__()
        shapes = list(pairwise(widths))
        self.weights = nn.ParameterList(torch.randn(count, ins, outs) / (3 * ins) ** 0.5 for ins, outs in shapes)
        self.biases = nn.ParameterList(torch.zeros(count, 1, outs) for outs in widths[1:])

    def forward(self, inputs: Tensor) -> Tensor:
        """Networks x rows, from networks x rows x facts."""
        for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            inputs = torch.baddbmm(biases, inputs.relu() if layer else inputs, weights)
        return inputs[..., 0]

    def as_networks(self) -> Networks:
        layers = zip(self.weights, self.biases, strict=True)
        return Networks(*(array.detach().numpy() for layer in layers for array in layer))


def scaling_of(facts: np.ndarray) -> Scaling:
    units = np.nanmedian(np.abs(facts), axis=0).clip(SMALLEST_UNIT)
    logarithms = compressed(facts, units)
    return Scaling(units, np.nanmean(logarithms, axis=0), np.nanstd(logarithms, axis=0) + 1e-3)


def trained(inputs: np.ndarray, is_kin: np.ndarray, weights: np.ndarray, settings: Settings) -> Networks:
    targets, weighed = (torch.tensor(each, dtype=torch.float32) for each in (is_kin, weights))
    with seeded(settings.seed, CPU):
        ensemble = _Ensemble(settings.networks, [inputs.shape[1], *settings.widths, 1])
        kept = 1 - settings.dropped_facts
        masks = (torch.rand(settings.networks, _MASKS + BATCH, inputs.shape[1]) < kept) / kept

        def loss(batch: Batch) -> Tensor:
            first = int(torch.randint(_MASKS, ()))
            log_odds = ensemble(batch.x * masks[:, first : first + len(batch.rows)])
            expected = targets[batch.rows].expand_as(log_odds)
            return nn.functional.binary_cross_entropy_with_logits(log_odds, expected, weighed[batch.rows])

        update = Update(loss, [adam(ensemble.parameters(), settings.learning_rate, weight_decay=settings.weight_decay)])
        stream = Stream(DenseRows(inputs, CPU), batch_size=BATCH)
        train([update], [stream], settings.epochs * len(inputs) // BATCH, Run(settings.seed, "cpu"), schedule=one_cycle)
    return ensemble.as_networks()
