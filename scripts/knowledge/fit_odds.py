"""Fit the log-odds of `AttributionSettings` against symbols: python scripts/knowledge/fit_odds.py WORK

It searches one number at a time, on half of the programs of labelled.py, and prints the result with its figure on the
other half. The figure is the mean F1 of the own instructions, with and without the own code's strings.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from labelled import Labelled, labelled_programs

from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.common.marks import Marks
from kinsift.kinship.common.odds import own_functions
from kinsift.kinship.common.settings import AttributionSettings

COUNTS = {"amd64": 64, "armhf": 12, "mipsel": 12}
_FITTED = """unknown_hash known_hash known_hash_lessened popular_hash unreached known_print unknown_print known_string
unknown_string surely_own known_constant common_caller strongest switch"""
_FACTORS = (1.6, 1.25)  # of each round's steps
_LEAST_GAIN = 0.002  # a smaller one is a single program's


def halves(work: Path) -> tuple[list[Labelled], list[Labelled]]:
    """For fitting and for testing. Each has static and dynamic programs."""
    programs = [each for processor, count in COUNTS.items() for each in labelled_programs(processor, count, work)]
    fitted, tested = ([each for at, each in enumerate(programs) if at // 2 % 2 == half] for half in (0, 1))
    return fitted, tested


class Objective:
    def __init__(self, programs: list[Labelled]) -> None:
        self.programs = [variant for each in programs for variant in (each, each.with_strings_hidden())]
        self.marks = [
            Marks(Tokenizer(each.program), each.knowledge().part_for(each.program), AttributionSettings())
            for each in self.programs
        ]

    def __call__(self, settings: AttributionSettings) -> float:
        scores = []
        for labelled, marks in zip(self.programs, self.marks, strict=True):
            marks.settings = settings  # what `marks` has cached depends on no fitted number
            recall, precision = labelled.shares(own_functions(marks))
            scores.append(2 * recall * precision / max(recall + precision, 1e-9))
        return float(np.mean(scores))


def neighbours(
    settings: AttributionSettings, name: str, place: int | None, factor: float
) -> Iterator[AttributionSettings]:
    value = getattr(settings, name)
    for step in (factor, 1 / factor):
        if place is None:
            yield replace(settings, **{name: round(value * step, 2)})
        else:
            yield replace(settings, **{name: (*value[:place], round(value[place] * step, 2), *value[place + 1 :])})


def fitted(settings: AttributionSettings, objective: Objective) -> AttributionSettings:
    best = objective(settings)
    for factor in _FACTORS:
        for name in _FITTED.split():
            value = getattr(settings, name)
            for place in range(len(value)) if isinstance(value, tuple) else [None]:
                for candidate in neighbours(settings, name, place, factor):
                    if (score := objective(candidate)) > best + _LEAST_GAIN:
                        settings, best = candidate, score
                        print(f"{name} = {getattr(settings, name)}: {best:.4f}", flush=True)
                        break
    return settings


def main() -> None:
    fitting, testing = map(Objective, halves(Path(sys.argv[1]).resolve()))
    start = AttributionSettings()
    print(f"today: {fitting(start):.4f} fitted on, {testing(start):.4f} held out", flush=True)
    result = fitted(start, fitting)
    print(f"{result}\nfitted: {fitting(result):.4f} fitted on, {testing(result):.4f} held out")


if __name__ == "__main__":
    main()
