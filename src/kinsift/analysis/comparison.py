"""Two remembered samples side by side."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kinsift.analysis.collection.token_sample import MOST_HOLDERS
from kinsift.analysis.discover.traits import ProgramTraits, tally
from kinsift.analysis.similar import distances
from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.kinship.token_sets import CHANNEL_SHIFT, IDENTITY_CHANNEL
from kinsift.model.model import Model
from kinsift.openset.recognizer import Vectors

SHOWN = 12


class Side(NamedTuple):
    x: Vectors  # one row
    traits: ProgramTraits | None


@dataclass(frozen=True)
class Comparison:
    distance: float
    # For programs: each channel's name, and its rare tokens in the first only, in both, and in the second only.
    channels: list[tuple[Any, ...]] = field(default_factory=list)
    shared: list[tuple[str, str]] = field(default_factory=list)  # the kind and text of what no known family holds
    # For other inputs: the features that differ most, with their values as the model scales them.
    features: list[tuple[str, float, float]] = field(default_factory=list)


def compare(model: Model, first: Side, second: Side) -> Comparison:
    distance = float(distances(model, first.x, second.x)[0])
    if not isinstance(model.recognizer, MatchesTokens):
        return Comparison(distance, features=_differing(model, first.x, second.x))
    held = (sparse.csr_array(side.x).indices.astype(np.int64) for side in (first, second))
    ours, theirs = (tokens[model.recognizer.holders(tokens) <= MOST_HOLDERS] for tokens in held)
    parts = np.setdiff1d(ours, theirs), np.intersect1d(ours, theirs), np.setdiff1d(theirs, ours)
    counts = np.array([np.bincount(tokens >> CHANNEL_SHIFT, minlength=IDENTITY_CHANNEL + 1) for tokens in parts])
    by_channel = {name: counts[:, channel.number].tolist() for name, channel in CHANNELS.items()}
    channels = [(name, *row) for name, row in by_channel.items() if any(row)]
    both = [
        trait for trait, count in tally([side.traits for side in (first, second) if side.traits]).items() if count > 1
    ]
    return Comparison(distance, channels, sorted(both, key=lambda trait: -len(trait[1]))[:SHOWN])


def _differing(model: Model, first: Vectors, second: Vectors) -> list[tuple[str, float, float]]:
    if (names := model.featurizer.names) is None or first.ndim != 2:
        return []
    ours, theirs = (x[0] if isinstance(x, np.ndarray) else x.toarray()[0] for x in (first, second))
    columns = np.argsort(-np.abs(ours - theirs), kind="stable")[:SHOWN]
    return [(names[at], float(ours[at]), float(theirs[at])) for at in columns if ours[at] != theirs[at]]
