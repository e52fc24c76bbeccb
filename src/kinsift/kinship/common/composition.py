"""What a program is made of, by name where the evidence for a name is firm."""

from __future__ import annotations

from collections import Counter
from functools import cache

import numpy as np
from numpy.typing import NDArray

from kinsift.kinship.common.marks import Marks
from kinsift.kinship.common.names import Library, library_of
from kinsift.programs.program import Provenance

_MOST_NAMES = 5
_LEAST_NAMED_SHARE = 0.01
_FEWEST_LANDMARKS = 10  # fewer are start-up code, a compiler's helpers or chance
_FEWEST_MESSAGES = 3  # languages and libraries share their compilers' helpers, but not their messages
_LONGEST_GAP = 200  # functions between two landmarks
_SOME_LIBRARY, _SOME_RUNTIME = Library("libraries"), Library("runtime", is_runtime=True)


def composition(marks: Marks, own_functions: NDArray[np.bool_]) -> dict[str, float]:
    """The shares of the instructions, such as {"Delphi VCL": 0.62, "Indy": 0.09, "own code": 0.11}."""
    sizes = marks.program.full_sizes
    total = max(int(sizes.sum()), 1)
    amounts = _amounts(marks, np.flatnonzero(~own_functions))

    named = [library for library, _ in amounts.most_common() if library not in (_SOME_LIBRARY, _SOME_RUNTIME)]
    for rank, library in enumerate(named):
        if rank >= _MOST_NAMES or amounts[library] < _LEAST_NAMED_SHARE * total:
            amounts[_SOME_RUNTIME if library.is_runtime else _SOME_LIBRARY] += amounts.pop(library)

    shares: Counter[str] = Counter()
    for library in sorted(amounts, key=lambda each: (not each.is_runtime, each not in named, -amounts[each])):
        shares[library.name] += amounts[library]
    own_share = int(sizes[own_functions].sum()) / total
    return {name: amount / total for name, amount in shares.items() if amount} | {"own code": own_share}


def _amounts(marks: Marks, functions: NDArray[np.int64]) -> Counter[Library]:
    """The instructions of these functions, by library."""
    amounts: Counter[Library] = Counter()
    for library, size in zip(libraries_of(marks, functions), marks.program.full_sizes[functions].tolist(), strict=True):
        amounts[library] += size
    return amounts


def libraries_of(marks: Marks, functions: NDArray[np.int64]) -> list[Library]:
    """For each of these common functions, the library that the program or the knowledge names."""
    program, part = marks.program, marks.part

    @cache
    def library(package: str, component: int, provenance: int) -> Library:
        if package and (stated := library_of(program.runtime, package)):
            return stated
        if provenance == Provenance.RUNTIME:
            return Library(f"{program.runtime} runtime", is_runtime=True) if program.runtime else _SOME_RUNTIME
        return Library(part.names[component], bool(part.is_runtime[component])) if component else _SOME_LIBRARY

    packages = map((program.packages or ("",) * marks.count).__getitem__, functions.tolist())
    facts = (column[functions].tolist() for column in (_firm_components(marks), marks.provenance))
    return list(map(library, packages, *facts))


def _firm_components(marks: Marks) -> NDArray[np.uint16]:
    """For each function, the component that holds the landmarks on both sides of it, if that is well attested."""
    count = len(marks.part.names)
    has_landmarks = np.bincount(marks.of_landmarks, minlength=count) >= _FEWEST_LANDMARKS
    has_messages = np.bincount(marks.of_strings[marks.is_long_string], minlength=count) >= _FEWEST_MESSAGES
    is_attested = has_landmarks & has_messages
    is_attested[marks.of_packages] = True

    landmarks = np.flatnonzero(is_attested[marks.of_landmarks] & (marks.of_landmarks > 0))
    components = np.zeros(marks.count, np.uint16)
    if not len(landmarks):
        return components
    functions = np.arange(landmarks[0], landmarks[-1] + 1)
    before = landmarks[landmarks.searchsorted(functions, "right") - 1]
    after = landmarks[landmarks.searchsorted(functions)]
    is_enclosed = (marks.of_landmarks[before] == marks.of_landmarks[after]) & (after - before <= _LONGEST_GAP)
    components[functions[is_enclosed]] = marks.of_landmarks[before[is_enclosed]]
    return components
