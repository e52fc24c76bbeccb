"""What the members of a cluster have in common, and the known families lack."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kinsift.features.program_tokens import channel_tokens
from kinsift.model.model import Model
from kinsift.openset.capabilities import MatchesTokens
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


@dataclass(frozen=True)
class Trait:
    kind: str  # string, import, constant or feature
    text: str
    share: float  # of the cluster's members that have it


def program_traits(model: Model, program: Program) -> ProgramTraits:
    """Those that no known family holds. Of too many, those of lowest hash, so that relatives keep the same ones."""
    # Short constants, and masks such as 0xffff0000, occur in any file.
    values = [v & 0xFFFFFFFF for v in program.constants[:, 1].tolist()]
    texts = {
        "strings": program.strings,
        "imports": program.imports,
        "constants": [f"{v:#010x}" if len(set(v.to_bytes(4)) - {0, 255}) >= 3 else "" for v in values],
    }
    found = []
    for name, candidates in texts.items():
        tokens = channel_tokens(program, name)
        rows = np.argsort(tokens, kind="stable")
        if isinstance(model.recognizer, MatchesTokens):
            rows = rows[model.recognizer.holders(tokens[rows]) == 0]
        usable = dict.fromkeys(text for row in rows.tolist() if len(text := candidates[row]) in TEXT_LENGTHS)
        found.append(tuple(map(sys.intern, list(usable)[:MOST_TRAITS])))
    return ProgramTraits(*found)


def tally(members: Sequence[ProgramTraits]) -> Counter[tuple[str, str]]:
    return Counter(
        (kind, text) for traits in members for kind, texts in zip(KINDS, traits, strict=True) for text in texts
    )


def shared_traits(counts: Counter[tuple[str, str]], everywhere: Counter[tuple[str, str]], size: int) -> list[Trait]:
    """What at least two members hold and hardly any other unknown does, the most widely held first."""
    own = [(key, count) for key, count in counts.items() if count > 1 and count >= 0.9 * everywhere[key]]
    own.sort(key=lambda item: (-item[1], KINDS.index(item[0][0]), -min(len(item[0][1]), 40), item[0]))
    return [Trait(kind, text, count / size) for (kind, text), count in own]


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
