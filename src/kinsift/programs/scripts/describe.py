"""A peeled script as the neutral `Program`. Its functions' addresses are line numbers, and its instructions atoms."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import covered, distinct_pairs, integers, pairs
from kinsift.programs.literals import keep_strings, string_uses
from kinsift.programs.program import Program, Provenance
from kinsift.programs.scripts.atoms import Atoms, Vocabulary, word_hash
from kinsift.programs.scripts.blobs import is_blob
from kinsift.programs.scripts.kinds import FORMAT, Atom
from kinsift.programs.scripts.layers import Layer
from kinsift.programs.scripts.tokens import FOLDED_NAME, TEXT, is_legible, number_of

FEWEST_WORDS = 12  # distinct ones; a launcher has fewer
_SHORTEST_FUNCTION = 8  # atoms; a shorter one stays part of what holds it
_BLOCK_WORDS = 24  # on average, of a piece of code outside functions
# Atoms, about 25 kB. A smaller script that is nearly all one known library is a file of that library.
_LARGEST_WITHOUT_LIBRARY = 4000
_LONGEST_IMPORT = 60


class _Uses(NamedTuple):
    functions: NDArray[np.int64]
    places: NDArray[np.int64]  # in `texts`
    texts: list[str]


class _Part:
    """One layer's share of the program. Its functions are numbered from `first`."""

    def __init__(self, layer: Layer, first: int) -> None:
        self.layer, self.vocabulary = layer, Vocabulary(layer)
        self.atoms = self.vocabulary.atoms()
        named = {start: name for name, start, _ in layer.functions}
        self.starts = _starts(layer, self.atoms)  # the first token of each function
        self.names = [named.get(start, "") for start in self.starts.tolist()]
        self.owners = first + self.starts.searchsorted(np.arange(len(layer.tokens)), "right") - 1
        self.sizes = np.bincount(self.owners[self.atoms.places] - first, minlength=len(self.starts))
        first_atoms = np.append(self.atoms.places, len(layer.tokens) - 1)[self.atoms.places.searchsorted(self.starts)]
        self.lines = layer.lines[first_atoms]

    def uses(self, wanted: NDArray[np.bool_]) -> _Uses:
        ids, places = np.unique(self.vocabulary.ids[wanted], return_inverse=True)
        return _Uses(self.owners[wanted], places, [self.vocabulary.distinct[each] for each in ids.tolist()])


def describe(layers: list[Layer], language: str) -> Program:
    parts: list[_Part] = []
    count = 0
    for layer in layers:
        parts.append(_Part(layer, count))
        count += len(parts[-1].starts)
    names = [name for part in parts for name in part.names]
    kinds, shapes = (np.concatenate([getattr(part.atoms, name) for part in parts]) for name in ("kinds", "shapes"))

    literals = _joined([part.uses(_is_string(part.vocabulary)) for part in parts])
    texts = ["" if is_blob(token[1:]) else token[1:].strip() for token in literals.texts]
    strings = keep_strings(texts, ())
    calls, import_calls, imports = _links(parts, names)
    words = len(np.unique(shapes[kinds == Atom.WORD]))
    is_small = len(kinds) <= _LARGEST_WITHOUT_LIBRARY
    return Program(
        format=FORMAT,
        architecture=language,
        addresses=np.maximum.accumulate(np.concatenate([part.lines for part in parts])).astype(np.uint64),
        bounds=np.cumsum(np.concatenate([[0], *(part.sizes for part in parts)])),
        opcodes=kinds,
        shapes=shapes,
        calls=calls,
        import_calls=import_calls,
        constants=_constants(parts),
        imports=imports,
        strings=strings,
        opaque=f"too little code: {words} words" if words < FEWEST_WORDS else None,
        string_uses=string_uses(literals.functions, literals.places, texts, strings),
        exported=np.arange(count if is_small else 0, dtype=np.int32),
        provenance=np.full(count if is_small else 0, Provenance.OWN, np.uint8),
        names=tuple(name if is_legible(name) else "" for name in names),
        variables=_variables(parts),
    )


def _starts(layer: Layer, atoms: Atoms) -> NDArray[np.int64]:
    """A function's start and end each begin a piece. Other code is cut after words chosen by their hashes."""
    spans = pairs((start, end) for _, start, end in layer.functions)
    bounds = atoms.places.searchsorted(spans)
    is_long = (bounds[:, 1] - bounds[:, 0] >= _SHORTEST_FUNCTION) | (layer.language.name == "batch")
    spans = spans[is_long]
    is_outside = ~covered(len(layer.tokens), *spans.T)[atoms.places] & (atoms.kinds == Atom.WORD)
    words, places = atoms.shapes[is_outside], atoms.places[is_outside]
    cuts = places[1:][(words[:-1] * np.uint32(31) + words[1:]) % _BLOCK_WORDS == 0]
    starts = np.unique(np.concatenate([spans.ravel(), cuts]))
    # Of several with no atom between them, the last is the function's.
    first_atoms = atoms.places.searchsorted(np.append(0, starts))
    is_filled = np.diff(first_atoms, append=len(atoms.places)) > 0
    kept = np.append(0, starts)[is_filled]
    return np.append(0, kept[1:]) if len(kept) and not kept[0] else np.append(0, kept)


def _joined(uses: list[_Uses]) -> _Uses:
    offsets = np.cumsum([0, *(len(each.texts) for each in uses)])
    places = np.concatenate([each.places + offset for each, offset in zip(uses, offsets, strict=False)])
    return _Uses(np.concatenate([each.functions for each in uses]), places, [t for each in uses for t in each.texts])


def _is_string(vocabulary: Vocabulary) -> NDArray[np.bool_]:
    return vocabulary.is_text & (vocabulary.kinds == Atom.WORD) & ~vocabulary.is_member & ~vocabulary.is_command


def _links(parts: list[_Part], names: list[str]) -> tuple[NDArray[np.int32], NDArray[np.int32], tuple[str, ...]]:
    """Calls of the script's own functions, and of commands, methods and functions from outside it."""
    functions = {name: function for function, name in enumerate(names) if name}
    own, outside = [], []
    for part in parts:
        vocabulary = part.vocabulary
        is_call = vocabulary.is_call & ~vocabulary.after(*part.layer.language.function_words)
        own.append(part.uses(is_call & (vocabulary.kinds == Atom.VARIABLE)))
        outside.append(part.uses(is_call & (vocabulary.kinds == Atom.WORD)))
    called, used = _joined(own), _joined(outside)
    callees = integers(functions.get(token.removeprefix(TEXT), -1) for token in called.texts)[called.places]
    spelled = [token.removeprefix(TEXT).lower() for token in used.texts]
    imports = tuple(sorted({name for name in spelled if 1 < len(name) <= _LONGEST_IMPORT and " " not in name}))
    numbers = {name: number for number, name in enumerate(imports)}
    imported = integers(numbers.get(name, -1) for name in spelled)[used.places]
    calls = np.column_stack([called.functions, callees])[callees >= 0]
    import_calls = np.column_stack([used.functions, imported])[imported >= 0]
    return calls.astype(np.int32), import_calls.astype(np.int32), imports


def _constants(parts: list[_Part]) -> NDArray[np.int64]:
    uses = _joined([part.uses(part.vocabulary.kinds == Atom.NUMBER) for part in parts])
    values = integers(int(min(number_of(token) or 0, 2**62)) for token in uses.texts)
    return distinct_pairs(uses.functions, values[uses.places])


def _variables(parts: list[_Part]) -> NDArray[np.int32]:
    found = []
    for part in parts:
        vocabulary = part.vocabulary
        folded = [token for token in vocabulary.distinct if token[0] == FOLDED_NAME]
        found.append(part.uses((vocabulary.kinds == Atom.VARIABLE) | vocabulary.among(*folded)))
    uses = _joined(found)
    names = [token.strip(f"$@%_{TEXT}{FOLDED_NAME}") for token in uses.texts]
    hashes = integers(word_hash(name) >> 1 if is_legible(name) and len(name) > 3 else -1 for name in names)[uses.places]
    return distinct_pairs(uses.functions[hashes >= 0], hashes[hashes >= 0].astype(np.int32)).astype(np.int32)
