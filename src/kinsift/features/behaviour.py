"""The binary features of Dahl et al. (2013): API tri-grams, an API call with one argument, and strings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from kinsift.errors import InputError
from kinsift.features.calls import call_arguments, call_name
from kinsift.features.featurizer import Featurizer, each_sample
from kinsift.features.hashing import combine, hash_texts
from kinsift.programs.program import Program

COLUMNS = 1 << 62

_TRIGRAM, _WITH_ARGUMENT, _STRING = range(3)


@dataclass
class BehaviourTokens(Featurizer):
    """One sparse row per trace or program, with a 1 in the hashed column of each feature that it has.

    In a trace, `Name` and `Name(argument, ...)` are calls and `"text"` is a string. A program is never run, so its
    calls are those to imports in the order of each function's code, and their arguments that function's constants.
    """

    most_constants: int = 16  # in a function with more, a constant is hardly likely to be an argument of any one call

    def transform(self, samples: Sequence[Any]) -> sparse.csr_array:
        found = each_sample(self._of_sample, samples)
        rows = [np.unique(np.concatenate(hashes) >> np.uint64(2)).astype(np.int64) for hashes in found]
        if not rows:
            raise InputError("there are no samples")
        bounds = np.cumsum([0, *map(len, rows)])
        return sparse.csr_array((np.ones(bounds[-1], np.float32), np.concatenate(rows), bounds), (len(rows), COLUMNS))

    def _of_sample(self, sample: Any) -> list[np.ndarray]:
        return _of_program(sample, self.most_constants) if isinstance(sample, Program) else _of_trace(sample)


def _of_trace(trace: Any) -> list[np.ndarray]:
    if not isinstance(trace, list | tuple | np.ndarray) or any(isinstance(each, list | dict) for each in trace[:1]):
        raise InputError("a trace is a flat list of tokens, such as ['open(a.txt)', 'read']")
    numbers: dict[Any, int] = {}
    order = np.array([numbers.setdefault(token, len(numbers)) for token in trace], np.intp)
    tokens = list(map(str, numbers))
    is_string = np.array([len(token) > 1 and token[0] == token[-1] == '"' for token in tokens], bool)
    names = hash_texts(list(map(call_name, tokens)))
    arguments = [argument for token in tokens for argument in call_arguments(token)]
    calls = names[order[~is_string[order]]]
    return [
        _trigrams(calls, np.zeros(len(calls))),
        _tagged(_WITH_ARGUMENT, hash_texts(arguments)),
        _tagged(_STRING, names[is_string]),
    ]


def _of_program(program: Program, most_constants: int) -> list[np.ndarray]:
    callers, imports = program.import_calls[np.argsort(program.import_calls[:, 0], kind="stable")].T
    calls = hash_texts(program.imports)[imports]
    owners, constants = program.constants[np.argsort(program.constants[:, 0], kind="stable")].T
    first, counts = np.searchsorted(owners, callers), np.bincount(owners, minlength=len(program.addresses))[callers]
    sites, places = np.nonzero(np.arange(most_constants) < np.where(counts > most_constants, 0, counts)[:, None])
    return [
        _trigrams(calls, callers),
        _tagged(_WITH_ARGUMENT, calls[sites], constants[first[sites] + places]),
        _tagged(_STRING, hash_texts(program.strings)),
    ]


def _trigrams(calls: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Where no owner has three calls, the calls themselves, so that a short sample still has features."""
    within = owners[:-2] == owners[2:]
    return _tagged(_TRIGRAM, calls[:-2], calls[1:-1], calls[2:])[within] if within.any() else _tagged(_TRIGRAM, calls)


def _tagged(kind: int, *parts: np.ndarray) -> np.ndarray:
    return combine(np.full(len(parts[0]), kind + 1), *parts)
