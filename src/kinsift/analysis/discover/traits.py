"""What the members of a cluster have in common, and the known families lack."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from kinsift.kinship.common.attribution import Attribution
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.kinship.program_tokens import tokens_featurizer
from kinsift.model.model import Model
from kinsift.openset.recognizer import Vectors
from kinsift.programs.program import Program

MOST_TRAITS = 150  # of each kind, per program
TEXT_LENGTHS = range(6, 129)
SHOWN = 12


class ProgramTraits(NamedTuple):
    strings: tuple[str, ...]
    imports: tuple[str, ...]
    constants: tuple[str, ...]  # as hex


KINDS = ("string", "import", "constant")
Tally: TypeAlias = Counter[tuple[str, str]]  # by a trait's kind and text


@dataclass(frozen=True)
class Trait:
    kind: str  # string, import, constant or feature
    text: str
    share: float  # of the cluster's members that have it


def program_traits(model: Model, program: Program) -> ProgramTraits:
    """Those of its own code that no known family holds.

    Of too many, those of lowest hash, so that relatives keep the same ones.
    """
    attribution = tokens_featurizer(model.featurizer).attribute(program)
    found = []
    for channel in ("strings", "imports", "constants"):
        tokens, sources = attribution.own_tokens(channel)
        order = np.argsort(tokens, kind="stable")
        if isinstance(model.recognizer, MatchesTokens):
            order = order[model.recognizer.holders(tokens[order]) == 0]
        if channel == "constants":
            texts = _constant_texts(attribution, tokens[order])
        else:
            texts = [(program.strings if channel == "strings" else program.imports)[at] for at in sources[order]]
        usable = dict.fromkeys(text for text in texts if len(text) in TEXT_LENGTHS)
        found.append(tuple(map(sys.intern, list(usable)[:MOST_TRAITS])))
    return ProgramTraits(*found)


def _constant_texts(attribution: Attribution, tokens: np.ndarray) -> list[str]:
    """As hex. Short constants, and masks such as 0xffff0000, occur in any file."""
    every_token = attribution.tokenizer.tokens("constants")[0].tolist()
    value_of = dict(zip(every_token, attribution.program.constants[:, 1].tolist(), strict=True))
    values = (value_of[token] & 0xFFFFFFFF for token in tokens.tolist())
    return [f"{value:#010x}" for value in values if len(set(value.to_bytes(4)) - {0, 255}) >= 3]


def tally(members: Sequence[ProgramTraits]) -> Tally:
    return Counter(
        (kind, text) for traits in members for kind, texts in zip(KINDS, traits, strict=True) for text in texts
    )


def shared_traits(counts: Tally, everywhere: Tally, sizes: Mapping[tuple[str, str], int]) -> list[Trait]:
    """What at least two members hold and hardly any other unknown does, the most widely held first.

    `sizes` are the numbers of members of which it is known whether they hold each.
    """
    own = [key for key, count in counts.items() if count > 1 and count >= 0.9 * everywhere[key]]
    own.sort(key=lambda key: (-counts[key], KINDS.index(key[0]), -min(len(key[1]), 40), key))
    return [Trait(*key, counts[key] / sizes[key]) for key in own]


def standout_features(model: Model, members: Vectors, known: Vectors) -> list[Trait]:
    """The columns in which most members lie beyond most known samples."""
    names = model.featurizer.names
    if names is None or members.ndim != 2:
        return []
    gap = np.asarray(members.mean(axis=0) - known.mean(axis=0))
    columns = np.argsort(-np.abs(gap), kind="stable")[: 8 * SHOWN]
    ours, theirs = (x[:, columns] if isinstance(x, np.ndarray) else x[:, columns].toarray() for x in (members, known))
    signs = np.sign(gap[columns])
    shares = (ours * signs > np.quantile(theirs * signs, 0.8, axis=0)).mean(axis=0)
    return [
        Trait("feature", f"{names[columns[at]]} is {'high' if signs[at] > 0 else 'low'}", float(shares[at]))
        for at in np.argsort(-shares, kind="stable")[:SHOWN]
        if shares[at] > 0.5
    ]
