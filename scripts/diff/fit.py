"""Fit the network that weighs pairs of functions, and write its weights: python scripts/diff/fit.py WORK

The builds are fetched into WORK. Each generation learns from the rounds that the one before it went through.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from comparisons import Comparison, comparisons
from handicaps import HANDICAPS
from safetensors.numpy import save_file
from symbols import SHORTEST, Symbol, names_exports_only, symbols_of, true_pairs

from kinsift.kinship.diffing.contents import Contents, contents_of
from kinsift.kinship.diffing.pairing import Round, rounds
from kinsift.kinship.diffing.scorer import LARGEST_LOG_ODDS, WEIGHTS, Scorer, chances
from kinsift.programs.program import Program
from kinsift.programs.read import read_program

EPOCHS = (4, 8, 14)  # of each generation
WIDTHS = (64, 32)
LESSONS_IN_A_STEP = 4
WEIGHT_OF_SHORT = 0.3
STRANGERS = 12  # pairs of unrelated builds, so that it learns to leave functions unpaired


class Case(NamedTuple):
    old: Contents
    new: Contents
    old_symbols: dict[int, Symbol]
    new_symbols: dict[int, Symbol]


class Lesson(NamedTuple):
    """One round of one case."""

    facts: torch.Tensor
    old: torch.Tensor
    new: torch.Tensor
    is_right: torch.Tensor
    weights: torch.Tensor


@cache
def _read(path: Path) -> tuple[Program, dict[int, Symbol]]:
    return read_program(path.read_bytes()), symbols_of(path)


def cases_of(found: list[Comparison], rng: np.random.Generator) -> Iterator[Case]:
    """Each comparison as it is and under one handicap."""
    for number, comparison in enumerate(found):
        (old, old_symbols), (new, new_symbols) = _read(comparison.old), _read(comparison.new)
        yield Case(contents_of(old), contents_of(new), old_symbols, new_symbols)
        handicap = HANDICAPS[number % len(HANDICAPS)]
        yield Case(contents_of(handicap(old, rng)), contents_of(handicap(new, rng)), old_symbols, new_symbols)
    for first, second in rng.integers(len(found), size=(STRANGERS, 2)):
        (old, old_symbols), (new, new_symbols) = _read(found[first].old), _read(found[second].new)
        yield Case(contents_of(old), contents_of(new), old_symbols, new_symbols)


def lessons_of(case: Case, seen: list[Round]) -> Iterator[Lesson]:
    truth = true_pairs(case.old_symbols, case.new_symbols)
    old_addresses, new_addresses = case.old.program.addresses, case.new.program.addresses
    partners = np.array([truth.get(address, 0) for address in old_addresses.tolist()], np.uint64)
    numbers: dict[str, int] = {}

    def columns(addresses: np.ndarray, symbols: dict[int, Symbol]) -> np.ndarray:
        found = (symbols.get(address, Symbol()) for address in addresses.tolist())
        return np.array([(numbers.setdefault(name, len(numbers)), size) for name, _, size in found]).T

    old_names, old_sizes = columns(old_addresses, case.old_symbols)
    new_names, new_sizes = columns(new_addresses, case.new_symbols)
    for old, new, facts, _ in seen:
        is_right = partners[old] == new_addresses[new]
        is_decided = (partners[old] > 0) | np.isin(new_addresses, partners)[new]
        # Identical code under another name may have been renamed.
        differs = (old_names[old] != new_names[new]) & (case.old.prints[old] != case.new.prints[new])
        is_decided |= differs & (new_sizes[new] > 0) if names_exports_only(case.new_symbols) else differs
        is_long = np.maximum(old_sizes[old], new_sizes[new]) >= SHORTEST
        weights = is_decided * np.where(is_long, 1, WEIGHT_OF_SHORT) / np.sqrt(case.old.count + case.new.count)
        if len(old):
            yield Lesson(*map(torch.from_numpy, (facts, old, new, is_right, weights)))


def _totals(index: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return values.new_zeros(int(index.max()) + 1).index_add(0, index, values)


def _loss(network: torch.nn.Module, lesson: Lesson) -> torch.Tensor:
    log_odds = network(lesson.facts).ravel().double()
    bounded = log_odds.clamp(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)
    chance = chances(bounded.exp(), lesson.old, lesson.new, _totals)
    surprise = -torch.where(lesson.is_right, chance, 1 - chance).clamp(min=1e-12).log()
    return (surprise + 0.01 * (log_odds - bounded).abs()) @ lesson.weights


def _train(network: torch.nn.Module, lessons: list[Lesson], epochs: int, rng: np.random.Generator) -> None:
    steps = np.concatenate([rng.permutation(len(lessons)) for _ in range(epochs)])
    steps = np.array_split(steps, len(steps) // LESSONS_IN_A_STEP)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, total_steps=len(steps), pct_start=0.1)
    for step in steps:
        optimizer.zero_grad()
        sum(_loss(network, lessons[number]) for number in step).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimizer.step()
        schedule.step()


def _new_network(facts: int) -> torch.nn.Sequential:
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    return torch.nn.Sequential(linear(facts, WIDTHS[0]), relu(), linear(*WIDTHS), relu(), linear(WIDTHS[1], 1))


def _as_scorer(network: torch.nn.Sequential) -> Scorer:
    arrays = {}
    for name, layer in zip(("first", "second", "last"), network[::2], strict=True):
        arrays[f"{name}.weights"] = layer.weight.detach().numpy().T.copy()
        arrays[f"{name}.bias"] = layer.bias.detach().numpy().copy()
    return Scorer(arrays)


class _Untaught(Scorer):
    """It serves for a first round, whose facts depend on no weights."""

    def log_odds(self, facts: np.ndarray) -> np.ndarray:
        return np.zeros(len(facts))


def fit(found: list[Comparison]) -> Scorer:
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    cases = list(cases_of(found, rng))
    scorer, network = _Untaught({}), None
    for generation, epochs in enumerate(EPOCHS):
        lessons = []
        for case in cases:
            seen = list(islice(rounds(case.old, case.new, scorer), None if generation else 1))
            lessons += lessons_of(case, seen[:2] + seen[2:][-1:])
        print(f"generation {generation}: {sum(len(each.old) for each in lessons):,} candidates", flush=True)
        network = network or _new_network(lessons[0].facts.shape[1])
        _train(network, lessons, epochs, rng)
        scorer = _as_scorer(network)
    return scorer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()
    save_file(fit(comparisons("tunes", arguments.work.resolve())).arrays, arguments.output)


if __name__ == "__main__":
    main()
