"""A label for each function of a program: whose it is, and which function of the nearest family it is."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from kinsift._util.arrays import distinct_pairs
from kinsift.errors import InputError, SettingError
from kinsift.inputs import store
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.single_programs import read_single_programs
from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.common.attribution import Attribution
from kinsift.kinship.common.composition import libraries_of
from kinsift.kinship.common.knowledge import part_name
from kinsift.kinship.diffing.contents import Contents, contents_of
from kinsift.kinship.diffing.likeness import Likeness
from kinsift.kinship.diffing.pairing import pair_functions
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.kinship.matching.pairing import counterparts
from kinsift.kinship.program_tokens import ProgramTokens, tokens_featurizer
from kinsift.kinship.weighing import weight_of
from kinsift.model.model import Model
from kinsift.model.verdicts import Verdict, classify
from kinsift.programs.program import Program
from kinsift.samples import Batch, Origin

OWN = "own"
_NEIGHBOURS = 20  # among which one of the nearest family is sought
_BY_LANDMARKS = (
    "The known sample is neither in the extraction store nor at its path, so fewer functions have a counterpart. "
    "Run `kinsift extract` on it to get them all."
)


@dataclass(frozen=True)
class FunctionLabel:
    address: int  # at the file's preferred base, and without Thumb's bit
    size: int  # in instructions
    whose: str  # "own", or a library's or runtime's name, or "libraries" or "runtime" where that is not known
    name: str | None = None  # where the program gives one
    family: Any = None  # this and the rest only where the function has a counterpart
    counterpart: int | None = None  # its address in the known sample
    match: Literal["same", "changed", "similar"] | None = None
    similarity: float | None = None


@dataclass(frozen=True)
class FunctionLabels:
    id: str
    sha256: str | None
    unit: str | None  # "line" where the addresses are a script's line numbers
    functions: list[FunctionLabel]
    verdict: Verdict | None = None  # None without a model
    known_id: str | None = None  # the nearest family's sample that holds the counterparts
    known_sha256: str | None = None
    notes: list[str] = field(default_factory=list)


class _Counterpart(NamedTuple):
    address: int
    match: Literal["same", "changed", "similar"]
    similarity: float | None = None


def label_functions(origin: Origin, program: Program, model: Model | None, reading: ReadOptions) -> FunctionLabels:
    featurizer = tokens_featurizer(model.featurizer if model else None)
    attribution = featurizer.attribute(program)
    unit = "line" if program.format == "script" else None
    notes = [note for note in (program.opaque, origin.remark) if note]
    if program.packer:
        notes.append(f"The addresses are those of the program without {program.packer}.")
    verdict = next(classify(model, [Batch("program", [origin], [program])])) if model else None
    if model is None or verdict is None or (row := _nearest_row(model, verdict, program)) is None:
        return FunctionLabels(origin.id, origin.sha256, unit, _labels(attribution, {}, None), verdict, notes=notes)

    known_id, known_sha256 = model.references.ids[row], model.references.sha256[row] or None
    if known := _known_program(known_id, known_sha256, reading):
        found = _by_pairing(attribution, known)
    else:
        found = _by_landmarks(attribution, featurizer, model, row)
        notes.append(_BY_LANDMARKS)
    labels = _labels(attribution, found, verdict.nearest)
    return FunctionLabels(origin.id, origin.sha256, unit, labels, verdict, known_id, known_sha256, notes)


def check_takes_programs(model: Model) -> None:
    if not isinstance(model.recognizer, MatchesTokens):
        raise SettingError("only a model of programs, with the default method, knows their functions")


def _nearest_row(model: Model, verdict: Verdict, program: Program) -> int | None:
    if verdict.nearest is None or verdict.verdict == "opaque":
        return None
    assert isinstance(model.recognizer, MatchesTokens)
    rows, _ = model.recognizer.neighbours(model.featurizer.transform([program]), _NEIGHBOURS)
    of_family = model.references.labels == verdict.nearest
    return int(next(iter(rows[of_family[rows]]), np.argmax(of_family)))


def _known_program(id: str, sha256: str | None, reading: ReadOptions) -> Program | None:
    """A model keeps too little of a sample for a full pairing, so the sample itself is sought, by its hash."""
    if not sha256 or not sha256.isalnum():  # it becomes part of a path
        return None
    if reading.cache and (stored := store.Store(store.cache_folder()).get(sha256)):
        return stored
    try:
        ((origin, program),) = read_single_programs([Path(id)], replace(reading, base_address=None), weight_of)
    except (InputError, OSError):
        return None
    return program if origin.sha256 == sha256 else None


def _by_pairing(attribution: Attribution, known: Program) -> dict[int, _Counterpart]:
    if part_name(known) != part_name(attribution.program):
        return {}
    old, new = contents_of(known), Contents(attribution.tokenizer)
    likeness = Likeness(old, new, pair_functions(old, new).partners)
    columns = likeness.new, known.addresses[likeness.old], likeness.is_same, likeness.similarity.round(3)
    return {
        function: _Counterpart(address, "same" if is_same else "changed", similarity)
        for function, address, is_same, similarity in zip(*(each.tolist() for each in columns), strict=True)
    }


def _by_landmarks(
    attribution: Attribution, featurizer: ProgramTokens, model: Model, row: int
) -> dict[int, _Counterpart]:
    assert isinstance(model.recognizer, MatchesTokens) and model.references.landmarks is not None
    found = [attribution.own_tokens(name) for name in featurizer.channels if CHANNELS[name].locates]
    functions, tokens = distinct_pairs(*(np.concatenate([each[part] for each in found]) for part in (1, 0))).T
    paired = counterparts(tokens, functions, model.references.landmarks[[row]], model.recognizer.weights_of)
    return {function: _Counterpart(each.address, "similar") for function, each in paired.items()}


def _labels(attribution: Attribution, found: dict[int, _Counterpart], family: Any) -> list[FunctionLabel]:
    program, common = attribution.program, np.flatnonzero(~attribution.own_functions)
    libraries = dict(zip(common.tolist(), libraries_of(attribution.marks, common), strict=True))
    names = program.names or ("",) * len(program.addresses)
    labels = []
    for function, row in enumerate(zip(program.addresses.tolist(), program.full_sizes.tolist(), names, strict=True)):
        address, size, name = row
        whose = libraries[function].name if function in libraries else OWN
        paired = (family, *found[function]) if function in found and function not in libraries else ()
        labels.append(FunctionLabel(address, size, whose, name or None, *paired))
    return labels
