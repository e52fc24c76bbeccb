"""What each function holds, in the forms that the pairing compares. The shipped weights depend on every line here."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct_pairs, places_in_runs
from kinsift.features.hashing import combine, hash_texts, mix
from kinsift.kinship.channels.channel import Found
from kinsift.kinship.channels.parts import neighbouring_pairs
from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.functions.encoder import built_in_encoder
from kinsift.kinship.functions.inputs import Inputs, inputs_of
from kinsift.programs.description import OPERATIONS
from kinsift.programs.program import Program

_ENCODED_AT_ONCE = 1024
_PEAKS = 8
_STRUCTURE_COUNTS = 10  # follow those of the operations, among the encoder's inputs


class Contents:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self.program, self.sizes = tokenizer, tokenizer.program, tokenizer.sizes
        self.count = len(self.sizes)
        self.outline = tokenizer.outline(np.ones(self.count, bool))

    @cached_property
    def strings(self) -> Found:
        users, strings = self.program.string_uses.T
        return hash_texts(self.program.strings)[strings], users

    @cached_property
    def imports(self) -> Found:
        """A library's function that was left undecoded counts as an import, and is known by its package."""
        callers, imports = self.program.import_calls.T
        users, undecoded = self.program.calls[self.sizes[self.program.calls[:, 1]] == 0].T
        packages = self.program.packages or ("",) * self.count
        of_packages = hash_texts([packages[function] for function in undecoded.tolist()])
        return joined((self.tokenizer.import_hashes[imports], callers), (of_packages, users))

    @cached_property
    def numbers(self) -> Found:
        """Those that a programmer is likely to have written, where the reader can tell."""
        if self.program.description is None:
            return self._constants
        return self.outline.numbers.values, self.outline.numbers.functions

    @cached_property
    def instruction_pairs(self) -> Found:
        return neighbouring_pairs(self.program.shapes, np.arange(self.count).repeat(self.sizes))

    @cached_property
    def prints(self) -> NDArray[np.uint64]:
        """Equal for two functions with the same instructions, numbers, strings and imports, wherever they lie."""
        prints, description, starts = (
            self.tokenizer.function_hashes.copy(),
            self.outline.description,
            self.program.bounds,
        )
        parts = [self._constants, self.strings, _in_turn(self.imports)]
        for table in (description.constants, description.fields, description.tables):
            instructions, values, functions = self.outline.facts(table)
            parts.append((combine(values, instructions - starts[functions]), functions))
        sources, targets, functions = self.outline.facts(description.branches)
        parts.append((combine(sources - starts[functions], targets - sources), functions))
        for kind, (tokens, functions) in enumerate(parts):
            np.add.at(prints, functions, mix(mix(tokens) + np.uint64(kind)))
        return prints

    @cached_property
    def uses(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The users and the used, in code order, of each call and each taking of a function's address."""
        if self.program.description is None:
            users, used = self.program.calls[np.argsort(self.program.calls[:, 0], kind="stable")].T
        else:
            sites = np.vstack([self.outline.all_calls, self.outline.description.taken])
            places, used = sites[np.argsort(sites[:, 0], kind="stable")].T
            users = self.program.bounds.searchsorted(places, "right") - 1
        is_decoded = np.append(self.sizes > 0, False)[np.maximum(used, -1)]
        return users[is_decoded].astype(np.int64), used[is_decoded].astype(np.int64)

    def views(self) -> list[Found]:
        tokens, fields = self.tokenizer.tokens, self.outline.facts(self.outline.description.fields)
        word = 8 if "64" in self.program.format + self.program.architecture else 4
        return [
            joined(self.strings, tokens("names"), tokens("script variables")),
            _with_repeats(self.imports),
            joined(tokens("import call pairs"), tokens("import steps")),
            _with_repeats(self.numbers),
            tokens("flow steps"),
            joined(
                _with_repeats((fields.values, fields.functions)), (fields.values // word + (1 << 40), fields.functions)
            ),
            self.instruction_pairs,
            joined(tokens("function prints"), (self.prints, np.arange(self.count))),
            self._peaks(),
        ]

    @cached_property
    def measures(self) -> NDArray[np.float32]:
        """For each function, log2 of its instructions, of those that use it and that it uses, and of its parts."""
        users, used = distinct_pairs(self.uses[0], self.uses[1].astype(np.int32)).T
        counts = [self.sizes, np.bincount(used, minlength=self.count), np.bincount(users, minlength=self.count)]
        structure = self._inputs.counts[:, OPERATIONS : OPERATIONS + _STRUCTURE_COUNTS] / 8
        return np.column_stack([np.log2(np.column_stack(counts) + 1), structure]).astype(np.float32)

    @cached_property
    def operations(self) -> NDArray[np.float32]:
        """For each function, log2 of its operations of each kind."""
        return np.divide(self._inputs.counts[:, :OPERATIONS], 8, dtype=np.float32)

    @cached_property
    def codes(self) -> NDArray[np.int8]:
        """The encoder's outputs, each function's scaled to fill a byte. A program without a description has none."""
        functions, encoder = self.outline.functions, built_in_encoder()
        codes = np.zeros((self.count, len(encoder.arrays["last.bias"]) if len(functions) else 0), np.int8)
        for part in _parts(functions):
            outputs = encoder.outputs(Inputs(*(each[part] for each in self._inputs)))
            codes[part] = np.rint(outputs * (127 / np.abs(outputs).max(axis=1, keepdims=True)))
        return codes

    @cached_property
    def code_lengths(self) -> NDArray[np.float32]:
        return np.sqrt(np.einsum("ij,ij->i", self.codes, self.codes, dtype=np.float32)).clip(1)

    def _peaks(self) -> Found:
        """Each two of a function's greatest outputs. They propose pairs where nothing else does."""
        first, second = np.triu_indices(_PEAKS, 1)
        found: list[Found] = [(np.empty(0, np.uint64), np.empty(0, np.int64))]
        for part in _parts(self.outline.functions):
            codes = self.codes[part].astype(np.int32)
            names = np.arange(0, 2 * codes.shape[1], 2, dtype=np.int32) + (codes > 0)
            peaks = np.sort(np.sort(np.abs(codes) << 16 | names)[:, -_PEAKS:] & 0xFFFF)
            found.append((combine(peaks[:, first].ravel(), peaks[:, second].ravel()), part.repeat(len(first))))
        return joined(*found)

    @cached_property
    def _inputs(self) -> Inputs:
        return inputs_of(self.outline, np.arange(self.count))

    @property
    def _constants(self) -> Found:
        functions, values = self.program.constants.T
        return values, functions


def contents_of(program: Program) -> Contents:
    return Contents(Tokenizer(program))


def _parts(functions: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    return [functions[start : start + _ENCODED_AT_ONCE] for start in range(0, len(functions), _ENCODED_AT_ONCE)]


def joined(*parts: Found) -> Found:
    tokens = np.concatenate([tokens.astype(np.uint64) for tokens, _ in parts])
    return tokens, np.concatenate([functions for _, functions in parts])


def numbered(found: Found) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """A hash of each token, its function, and which occurrence of it in that function it is, from 1."""
    tokens, functions = found
    keys = np.sort(functions.astype(np.int64) << 32 | (mix(tokens) >> np.uint64(32)).astype(np.int64))
    run_lengths = np.diff(np.flatnonzero(np.diff(keys, prepend=-1)), append=len(keys))
    return keys & 0xFFFFFFFF, keys >> 32, places_in_runs(run_lengths) + 1


def _with_repeats(found: Found) -> Found:
    """With a further token for a function's second, third, fourth, eighth ... occurrence of one."""
    hashes, functions, occurrences = numbered(found)
    kept = (occurrences == 3) | (occurrences & occurrences - 1 == 0)
    return combine(hashes[kept], occurrences[kept]), functions[kept]


def _in_turn(found: Found) -> Found:
    """Each token with its place among those of its function."""
    tokens, functions = found
    order = np.argsort(functions, kind="stable")
    return combine(tokens[order], places_in_runs(np.bincount(functions))), functions[order]
