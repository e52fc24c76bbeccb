"""Reading a few members of each subject, from wherever they can still be had, for the patterns that they offer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from kinsift._util.progress import Progress
from kinsift.analysis.rules.code import code_patterns
from kinsift.analysis.rules.files import FilesAtHand, Sample
from kinsift.analysis.rules.guards import Form, form_of_file, form_of_program
from kinsift.analysis.rules.patterns import Appraiser, Material, Pattern, string_patterns
from kinsift.analysis.rules.rule import Subject
from kinsift.inputs.workers.pool import Workers
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.kinship.program_tokens import tokens_featurizer
from kinsift.model.model import Model
from kinsift.programs.program import Program

WITNESSES = 6  # of one subject
OFFERED = 48  # patterns of each kind, by one witness
FEW_STRINGS = 16  # with fewer, a witness also offers its names, constants and code


@dataclass(frozen=True)
class Witness:
    sha256: str | None  # None if only the collection's strings are left of it
    patterns: list[Pattern]
    form: Form | None = None


def read_witnesses(
    model: Model, subjects: Sequence[Subject], files: FilesAtHand, paths: Iterable[Path], progress: Progress
) -> dict[str, list[Witness]]:
    """By subject: from the files under `paths`, or else from the store, or else from the collection."""
    found: dict[str, list[Witness]] = {subject.name: [] for subject in subjects}
    wanted: dict[str, list[Subject]] = defaultdict(list)
    for subject in subjects:
        for sha256 in subject.at_hand[:WITNESSES]:
            wanted[sha256].append(subject)
    with closing(Workers(files.reading.limits)) as workers:
        for done, (sample, program) in enumerate(files.programs(paths, wanted, workers)):
            progress("choosing patterns", done, len(wanted))
            for subject in wanted[sample.sha256]:
                found[subject.name].append(_of_file(_material(model, subject, program), sample, workers))
    for subject in subjects:
        witnesses = found[subject.name]
        read = {witness.sha256 for witness in witnesses}
        stored = ((each, kept) for each in subject.members if each not in read and (kept := files.stored(each)))
        for sha256, program in islice(stored, WITNESSES - len(witnesses)):
            witnesses.append(Witness(sha256, _offered(_material(model, subject, program)), form_of_program(program)))
        for texts in () if witnesses else subject.kept_strings()[:WITNESSES]:
            witnesses.append(Witness(None, _best(string_patterns(texts, _appraiser(model, subject)))))
        witnesses.sort(key=lambda witness: witness.sha256 or "")
    return found


def _of_file(material: Material, sample: Sample, workers: Workers) -> Witness:
    patterns = _offered(material)
    if _has_few_strings(patterns):
        patterns += _best(code_patterns(material, sample.data, workers))
    return Witness(sample.sha256, patterns, form_of_file(sample))


def _offered(material: Material) -> list[Pattern]:
    patterns = material.strings()
    if _has_few_strings(patterns):
        patterns += material.names() + material.constants()
    return _best(patterns)


def _has_few_strings(patterns: list[Pattern]) -> bool:
    return sum(pattern.kind == "text" for pattern in patterns) < FEW_STRINGS


def _best(patterns: list[Pattern]) -> list[Pattern]:
    by_kind = defaultdict(list)
    for pattern in sorted(patterns, key=lambda pattern: pattern.rank):
        by_kind[pattern.kind].append(pattern)
    return [pattern for ranked in by_kind.values() for pattern in ranked[:OFFERED]]


def _material(model: Model, subject: Subject, program: Program) -> Material:
    return Material(tokens_featurizer(model.featurizer).attribute(program), _appraiser(model, subject))


def _appraiser(model: Model, subject: Subject) -> Appraiser:
    holdings, recognizer = subject.holdings(), model.recognizer
    if not isinstance(recognizer, MatchesTokens):
        return Appraiser(holdings, np.zeros_like)
    return Appraiser(holdings, partial(holdings.other_holders, recognizer) if subject.is_family else recognizer.holders)
