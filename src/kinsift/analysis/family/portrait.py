"""All that is told of a known family. The model's hashes give its shape, and its members' files give the words."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kinsift._util.arrays import distinct, rows_by_label
from kinsift._util.progress import Progress, silent
from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.family.hallmarks import Function, unique_functions, unique_strings
from kinsift.analysis.family.lineage import MOST_VARIANTS, Branch, Order
from kinsift.analysis.family.members import Members
from kinsift.analysis.family.overlap import Overlap, overlaps
from kinsift.analysis.family.texts import Texts, find_texts, kept_strings
from kinsift.analysis.rules.drafting import draft_rules
from kinsift.analysis.rules.files import FilesAtHand
from kinsift.analysis.rules.rule import Rule, Subject
from kinsift.errors import InputError, ModelError
from kinsift.inputs.batches import read_batches
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.model.enroll import known_label
from kinsift.model.model import Model
from kinsift.model.verdicts import classify

NEW_STRINGS = 5  # that are shown of a variant
MOSTLY_SHARED = 0.5


@dataclass(frozen=True)
class Variant:
    number: int  # from 1, each after its parent
    parent: int | None
    samples: list[str]  # their ids; the first stands for the variant
    sha256: list[str]
    first_seen: str | None
    strings_added: int | None = None  # these four are None for the root
    strings_removed: int | None = None
    functions_added: int | None = None  # a changed one counts in both; None if another compiler built the parent
    functions_removed: int | None = None
    new_strings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Family:
    family: Any
    size: int
    variants: list[Variant]
    ordered_by: Order
    representative: str  # the sample in which the functions' addresses hold
    functions: list[Function]
    unit: str | None  # "line" for a script
    strings: list[str]
    strings_without_text: int
    shares_code_with: list[Overlap]
    notes: list[str]  # what is missing, and why
    rule: Rule | None = None
    no_rule: str | None = None

    def record(self) -> dict[str, Any]:
        return asdict(self)


def matcher_of(model: Model) -> MatchesTokens:
    if not isinstance(model.recognizer, MatchesTokens):
        raise ModelError("only a model of programs with the default method knows its families' code")
    return model.recognizer


def portraits(
    model: Model,
    names: Sequence[Any],
    files: FilesAtHand,
    collection: Collection | None = None,
    *,
    with_rules: bool = False,
    progress: Progress = silent,
) -> list[Family]:
    """Of these families, or without names of all. `files.inputs` may hold members, and their relatives."""
    recognizer = matcher_of(model)
    labels = list(dict.fromkeys(known_label(model, name) for name in names)) or model.families
    places = np.searchsorted(model.families, labels).tolist()
    if not places:
        return []
    named = _named(model, files, progress)
    relatives = defaultdict(list)
    for sha256, label in named.items():
        relatives[label].append(sha256)
    rows_of = rows_by_label(model.references.classes)

    sought, unique = [], []
    for done, place in enumerate(places):
        progress("comparing the variants", done, len(places))
        members = Members(model.references, rows_of[place], named, relatives[model.families[place].item()])
        holdings = members.holdings()
        other_holders = partial(holdings.other_holders, recognizer)
        unique.append(unique_strings(holdings, other_holders))
        functions = unique_functions(holdings.x, members.landmarks, other_holders) if members.landmarks else []
        wanted = distinct(unique[-1], *(branch.change.new_strings for branch in members.branches if branch.change))
        sought.append(Texts(members, wanted, functions))
    find_texts(sought, files, collection, progress)
    progress("looking for shared code", 0, 0)
    found = list(map(_portrait, sought, unique, overlaps(model.references, recognizer, places)))
    if not with_rules:
        return found
    subjects = [_subject(texts.members, collection) for texts in sought]
    rules = draft_rules(model, subjects, files, named, progress).values()
    return [
        replace(family, rule=rule) if isinstance(rule, Rule) else replace(family, no_rule=rule + _hint(family))
        for family, rule in zip(found, rules, strict=True)
    ]


def _hint(family: Family) -> str:
    """At a relative under another label, which leaves a family nothing of its own."""
    holders = [str(each.family) for each in family.shares_code_with[:3] if each.share >= MOSTLY_SHARED]
    return f"; most of its code is also in {', '.join(holders)}" * bool(holders)


def _named(model: Model, files: FilesAtHand, progress: Progress) -> dict[str, Any]:
    """By hash, the family of each given file that has one."""
    if absent := [path for path in files.inputs if not path.exists()]:
        raise InputError(f"{absent[0]}: no such file or folder")
    if not files.inputs:
        return {}
    verdicts = classify(model, read_batches(files.inputs, files.reading, kind=model.kind, progress=progress))
    return {verdict.sha256: verdict.family for verdict in verdicts if verdict.sha256 and verdict.verdict == "known"}


def _subject(members: Members, collection: Collection | None) -> Subject:
    hashes, kept = members.hashes, partial(kept_strings, collection, members.hashes)
    return Subject(str(members.label), True, len(hashes), hashes, members.at_hand, members.holdings, kept)


def _portrait(texts: Texts, unique: np.ndarray, shared: list[Overlap]) -> Family:
    members, strings = texts.members, texts.of(unique)
    notes = []
    if len(strings) < len(unique):
        notes.append(
            f"the text of {len(unique) - len(strings)} strings is missing, because a model keeps only hashes: "
            "give some of the family's files with --samples"
        )
    if not members.landmarks:
        notes.append("no functions are listed, because the model does not know where they lie in any of its samples")
    if len(members.branches) == MOST_VARIANTS:
        notes.append(f"only the {MOST_VARIANTS} most different variants are told apart")
    return Family(
        family=members.label,
        size=len(members.ids),
        variants=[_variant(number, branch, texts) for number, branch in enumerate(members.branches, 1)],
        ordered_by=members.ordered_by,
        representative=members.ids[members.representative],
        functions=texts.functions,
        unit=texts.unit,
        strings=strings,
        strings_without_text=len(unique) - len(strings),
        shares_code_with=shared,
        notes=notes,
    )


def _variant(number: int, branch: Branch, texts: Texts) -> Variant:
    members, change = texts.members, branch.change
    ids, sha256 = ([column[row] for row in branch.rows] for column in (members.ids, members.sha256))
    day = np.fmin.reduce(members.dates[branch.rows])
    first_seen = None if np.isnan(day) else str(np.datetime64(int(day), "D"))
    if branch.parent is None or change is None:
        return Variant(number, None, ids, sha256, first_seen)
    new_strings = tuple(texts.of(change.new_strings)[:NEW_STRINGS])
    added, removed = change.functions or (None, None)
    return Variant(number, branch.parent + 1, ids, sha256, first_seen, *change.strings, added, removed, new_strings)
