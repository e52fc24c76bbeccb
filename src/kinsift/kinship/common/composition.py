"""What a program is made of, by name where the evidence for a name is firm."""

from __future__ import annotations

from collections import Counter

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
    """The instructions of these functions, by the library that the program or the knowledge names."""
    program, part = marks.program, marks.part
    packages = program.packages or ("",) * marks.count
    components = _firm_components(marks)
    groups: Counter[tuple[str, int, int]] = Counter()
    facts = (column[functions].tolist() for column in (components, marks.provenance, program.full_sizes))
    for function, component, provenance, size in zip(functions.tolist(), *facts, strict=True):
        groups[packages[function], component, provenance] += size

    amounts: Counter[Library] = Counter()
    for (package, component, provenance), size in groups.items():
        if package and (stated := library_of(program.runtime, package)):
            library = stated
        elif provenance == Provenance.RUNTIME:
            library = Library(f"{program.runtime} runtime", is_runtime=True) if program.runtime else _SOME_RUNTIME
        elif component:
            library = Library(part.names[component], bool(part.is_runtime[component]))
        else:
            library = _SOME_LIBRARY
        amounts[library] += size
    return amounts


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
