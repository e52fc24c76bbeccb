"""Java and Android libraries whose names a shrinker has taken: each class is judged whole, by its code and text."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct_pairs, integers
from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.common.knowledge import NOT_KNOWN, POPULAR
from kinsift.kinship.common.method_prints import method_prints
from kinsift.programs.program import Program, Provenance

# Evidence is counted in prints, and in methods and strings that are long enough not to recur by chance.
_LEAST_EVIDENCE = 2.0
_LONG_METHOD, _LONG_STRING = 24, 24  # instructions and characters
_CHANGED_BY_SHRINKER = 0.25  # the weight of an unknown hash, since optimising changes many of a library's
_FEWEST_CALLERS = 2
_LONGEST_CHAIN = 8

LookUp = Callable[[np.ndarray], np.ndarray]


def class_components(program: Program, components_of: LookUp) -> NDArray[np.int64]:
    """For each function, the component that holds its class, or `NOT_KNOWN`, as for a class of stated provenance."""
    if not len(program.classes):
        return np.full(len(program.addresses), NOT_KNOWN)
    count = int(program.classes.max()) + 1
    functions, components, weights = _evidence(program, components_of)
    classes = program.classes[functions]
    known = np.bincount(classes, weights * (components != NOT_KNOWN), count)
    unknown = np.bincount(classes, weights * (components == NOT_KNOWN), count)
    is_untold = np.bincount(program.classes, program.provenance != Provenance.UNTOLD) == 0
    is_library = is_untold & (known >= _LEAST_EVIDENCE) & (known > unknown)

    # A library names no class of the app. One call alone is not enough, since shrinkers bind callbacks directly.
    is_open = is_untold & (unknown < known + _LEAST_EVIDENCE)
    callers, callees = distinct_pairs(*program.classes[program.calls].T).T
    for _ in range(_LONGEST_CHAIN):
        library_callers = np.bincount(callees, is_library[callers] & (callers != callees), count)
        is_library |= is_open & (library_callers + (known > unknown) >= _FEWEST_CALLERS)

    named = np.where(is_library, _likeliest(classes, components, weights, count), NOT_KNOWN)
    return named[program.classes]


def _evidence(program: Program, components_of: LookUp) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The function, the component and the weight of each print, string and hash."""
    tokenizer = Tokenizer(program)
    prints, printed = method_prints(program)
    users, strings = program.string_uses.T
    of_strings = components_of(tokenizer.tokens("strings")[0])
    string_weights = np.minimum(integers(map(len, program.strings)) / _LONG_STRING, 1)
    parts = [
        (printed, components_of(prints), np.ones(len(prints))),
        (users, of_strings[strings], string_weights[strings]),
    ]
    if program.architecture == "jvm":  # the knowledge holds no hashes of DEX code
        hashes, hashed = tokenizer.tokens("functions")
        of_hashes = components_of(hashes)
        hash_weights = np.minimum(tokenizer.sizes[hashed] / _LONG_METHOD, 1)
        parts.append((hashed, of_hashes, hash_weights * np.where(of_hashes == NOT_KNOWN, _CHANGED_BY_SHRINKER, 1)))
    functions, components, weights = map(np.concatenate, zip(*parts, strict=True))
    return functions, components, weights


def _likeliest(classes: np.ndarray, components: np.ndarray, weights: np.ndarray, count: int) -> NDArray[np.int64]:
    """For each class, the named component with the most evidence if that is enough, and else `POPULAR`."""
    is_named = components > POPULAR
    claims, inverse = np.unique(np.column_stack([classes, components])[is_named], axis=0, return_inverse=True)
    totals = np.bincount(inverse.ravel(), weights[is_named], len(claims))
    order = np.argsort(totals)
    claimants, claimed = claims[order[totals[order] >= _LEAST_EVIDENCE]].T
    likeliest = np.full(count, POPULAR)
    likeliest[claimants] = claimed  # the last claim on a class is the strongest
    return likeliest
