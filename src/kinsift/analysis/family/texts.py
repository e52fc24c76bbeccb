"""The words behind a model's hashes: from the store, or else the files, or else the collection."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from kinsift._util.arrays import find
from kinsift._util.progress import Progress
from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.family.hallmarks import Function
from kinsift.analysis.family.members import Members
from kinsift.analysis.rules.files import FilesAtHand, paths_of
from kinsift.features.hashing import hash_texts
from kinsift.inputs.workers.pool import Workers
from kinsift.kinship.channels.text import STRINGS
from kinsift.kinship.token_sets import as_tokens
from kinsift.programs.program import Program

_MEMBERS_ASKED = 100  # of the collection


@dataclass
class Texts:
    """What is sought of one family, and what has been found."""

    members: Members
    wanted: np.ndarray  # strings, as sorted tokens
    functions: list[Function]
    strings: dict[int, str] = field(default_factory=dict)
    unit: str | None = None

    def take_strings(self, texts: Sequence[str]) -> None:
        tokens = as_tokens(hash_texts(texts), STRINGS.number)
        for place in np.flatnonzero(find(self.wanted, tokens) >= 0).tolist():
            self.strings[int(tokens[place])] = texts[place]

    def take_program(self, sha256: str, program: Program) -> None:
        self.take_strings(program.strings)
        if sha256 == self.members.sha256[self.members.representative]:
            self.unit = "line" if program.format == "script" else None
            self.functions = _described(self.functions, program)

    def of(self, tokens: np.ndarray) -> list[str]:
        """Those that were found: phrases first, and the longer ones of those."""
        found = [self.strings[token] for token in tokens.tolist() if token in self.strings]
        return sorted(found, key=lambda text: (len(text.split()) < 3, -min(len(text), 60), text))


def find_texts(sought: Sequence[Texts], files: FilesAtHand, collection: Collection | None, progress: Progress) -> None:
    unstored: dict[str, list[Texts]] = defaultdict(list)
    for done, texts in enumerate(sought):
        progress("finding the strings", done, len(sought))
        for sha256 in texts.members.worth_reading:
            if program := files.stored(sha256):
                texts.take_program(sha256, program)
            elif sha256 in texts.members.at_hand:
                unstored[sha256].append(texts)
    ids = (id for texts in sought for id in texts.members.ids_of(unstored))
    with closing(Workers(files.reading.limits)) as workers:
        for done, (sample, program) in enumerate(files.programs([*files.inputs, *paths_of(ids)], unstored, workers)):
            progress("reading", done, len(unstored))
            for texts in unstored[sample.sha256]:
                texts.take_program(sample.sha256, program)
    for texts in sought:
        for strings in kept_strings(collection, texts.members.hashes) if len(texts.strings) < len(texts.wanted) else ():
            texts.take_strings(strings)


def kept_strings(collection: Collection | None, hashes: Iterable[str]) -> list[list[str]]:
    """The collection keeps some of the strings of each sample that was unknown when it came."""
    if collection is None:
        return []
    numbers = sorted(collection.numbers_of(hashes).values())[:_MEMBERS_ASKED]
    return [traits["strings"] for traits in collection.traits(numbers).values() if traits.get("strings")]


def _described(functions: list[Function], program: Program) -> list[Function]:
    """With their names and sizes, the largest first."""
    sizes, names = program.full_sizes.tolist(), program.names or ("",) * len(program.addresses)
    # Several of a script's functions may begin on one line.
    smallest_first = sorted(zip(sizes, names, program.addresses.tolist(), strict=True))
    by_address = {address: (size, name) for size, name, address in smallest_first}
    found = []
    for function in functions:
        size, name = by_address.get(function.address, (None, ""))
        found.append(replace(function, name=name or None, instructions=size))
    return sorted(found, key=lambda function: -(function.instructions or 0))
