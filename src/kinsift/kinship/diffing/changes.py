"""What changed from one program to another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from kinsift.kinship.common.knowledge import part_name
from kinsift.kinship.diffing.candidates import UNPAIRED
from kinsift.kinship.diffing.contents import Contents
from kinsift.kinship.diffing.likeness import Basis, Likeness
from kinsift.kinship.diffing.pairing import no_pairs, pair_functions
from kinsift.kinship.program_tokens import ProgramTokens
from kinsift.programs.program import Program
from kinsift.samples import Origin

CHANGES = ("changed", "added", "removed", "same")  # as they are listed
KINDS = ("function", "string", "import")


@dataclass(frozen=True)
class Change:
    """One function, string or import. Only a pair of functions has a similarity and a confidence."""

    change: Literal["same", "changed", "added", "removed"]
    kind: Literal["function", "string", "import"]
    old: int | None = None  # the function's address in the old program
    new: int | None = None
    similarity: float | None = None  # from 0 to 1, and 1 only for identical code
    confidence: float | None = None  # that the two are the same function
    old_size: int | None = None  # in instructions
    new_size: int | None = None
    text: str | None = None  # the string, the import, or the function's name if the program gives one
    came: list[str] = field(default_factory=list)  # the strings and imports that the function has begun to use
    went: list[str] = field(default_factory=list)

    def record(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(frozen=True)
class Compared:
    """One of the two programs."""

    id: str
    sha256: str | None
    format: str
    architecture: str
    functions: int  # those that are not listed too
    unit: str | None  # "line" where the addresses are a script's line numbers


@dataclass(frozen=True)
class Diff:
    old: Compared
    new: Compared
    basis: Basis  # of "same": equal instructions or, across compilers and processors, equal facts
    changes: list[Change]
    notes: list[str]

    def counts(self, kind: str = "function") -> dict[str, int]:
        counts: Counter[str] = Counter(each.change for each in self.changes if each.kind == kind)
        return {change: counts[change] for change in CHANGES}

    def records(self) -> list[dict[str, Any]]:
        return [each.record() for each in self.changes]


class _Side:
    """`libraries` says whether common code is listed too."""

    def __init__(self, origin: Origin, program: Program, libraries: bool) -> None:
        self.origin, self.program = origin, program
        attribution = ProgramTokens().attribute(program)
        self.contents = Contents(attribution.tokenizer)
        self.is_listed = (attribution.own_functions | libraries) & (self.contents.sizes > 0)
        self.is_listed_text = {
            "string": attribution.own_strings | libraries,
            "import": attribution.own_imports | libraries,
        }
        self.texts = {"string": program.strings, "import": program.imports}
        self.addresses, self.sizes = program.addresses.tolist(), self.contents.sizes.tolist()
        self.names = program.names or ("",) * len(self.addresses)
        self._uses = [(program.string_uses, program.strings), (program.import_calls, program.imports)]

    def used_texts(self, functions: np.ndarray) -> dict[int, dict[str, None]]:
        """The strings and imports of each of these functions, in order."""
        used: dict[int, dict[str, None]] = {function: {} for function in functions.tolist()}
        for uses, texts in self._uses:
            for function, text in uses[np.isin(uses[:, 0], functions)].tolist():
                used[function][texts[text]] = None
        return used

    def compared(self) -> Compared:
        origin, program = self.origin, self.program
        unit = "line" if program.format == "script" else None
        return Compared(origin.id, origin.sha256, program.format, program.architecture, len(self.addresses), unit)

    def notes(self) -> list[str]:
        notes = [self.program.opaque, self.origin.remark]
        if self.program.format == "python":
            notes.append('a Python function is "same" if it uses the same names, numbers and strings, in any order')
        if not self.is_listed.any():
            notes.append("all its functions are runtimes' and libraries'; --libraries lists those too")
        return [f"{self.origin.id}: {note}" for note in notes if note]


def compare(old: tuple[Origin, Program], new: tuple[Origin, Program], *, libraries: bool = False) -> Diff:
    """A pair is listed if either of its functions is its program's own. With `libraries`, every function is."""
    first, second = _Side(*old, libraries), _Side(*new, libraries)
    notes = first.notes() + second.notes()
    if part_name(first.program) == part_name(second.program):
        partners, confidence = pair_functions(first.contents, second.contents)
    else:
        partners, confidence = no_pairs(first.contents.count)
        notes.append("The two are different kinds of program, so no functions were paired.")
    likeness = Likeness(first.contents, second.contents, partners)

    is_added = second.is_listed.copy()
    is_added[likeness.new] = False
    changes = [
        *_paired(first, second, likeness, confidence[likeness.old]),
        *_unpaired("added", second, is_added),
        *_unpaired("removed", first, first.is_listed & (partners == UNPAIRED)),
        *_texts(first, second),
    ]
    changes.sort(key=lambda each: (KINDS.index(each.kind), CHANGES.index(each.change), each.similarity or 0))
    return Diff(first.compared(), second.compared(), likeness.basis, changes, list(dict.fromkeys(notes)))


def _paired(old: _Side, new: _Side, likeness: Likeness, confidence: np.ndarray) -> Iterator[Change]:
    is_listed = old.is_listed[likeness.old] | new.is_listed[likeness.new]
    is_changed = is_listed & ~likeness.is_same
    old_texts, new_texts = old.used_texts(likeness.old[is_changed]), new.used_texts(likeness.new[is_changed])
    columns = likeness.old, likeness.new, likeness.is_same, likeness.similarity.round(3), confidence.round(3)
    for first, second, is_same, similarity, chance in zip(*(each[is_listed].tolist() for each in columns), strict=True):
        before, after = old_texts.get(first, {}), new_texts.get(second, {})
        yield Change(
            "same" if is_same else "changed",
            "function",
            old.addresses[first],
            new.addresses[second],
            similarity,
            chance,
            old.sizes[first],
            new.sizes[second],
            new.names[second] or old.names[first] or None,
            came=[text for text in after if text not in before],
            went=[text for text in before if text not in after],
        )


def _unpaired(change: Literal["added", "removed"], side: _Side, wanted: np.ndarray) -> Iterator[Change]:
    for function, texts in side.used_texts(np.flatnonzero(wanted)).items():
        address, size, name = side.addresses[function], side.sizes[function], side.names[function] or None
        if change == "added":
            yield Change(change, "function", new=address, new_size=size, text=name, came=list(texts))
        else:
            yield Change(change, "function", old=address, old_size=size, text=name, went=list(texts))


def _texts(old: _Side, new: _Side) -> Iterator[Change]:
    for kind in ("string", "import"):
        for change, side, other in (("added", new, old), ("removed", old, new)):
            held_by_other = set(other.texts[kind])
            for text, is_listed in zip(side.texts[kind], side.is_listed_text[kind].tolist(), strict=True):
                if is_listed and text not in held_by_other:
                    yield Change(change, kind, text=text)  # type: ignore[arg-type]
