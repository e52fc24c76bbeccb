"""Tokens from the imports and from who calls them."""

from __future__ import annotations

import numpy as np

from kinsift._util.arrays import distinct_pairs
from kinsift.features.hashing import combine
from kinsift.kinship.channels.channel import Channel, ChannelWeight, Found
from kinsift.kinship.channels.parts import ProgramParts, neighbouring_pairs


def _call_edges(parts: ProgramParts) -> Found:
    """A function is known by the imports that it calls, which outlasts a change of compiler."""
    program = parts.program
    functions, imports = distinct_pairs(*program.import_calls.T).T
    roles = np.zeros(len(parts.sizes), np.uint64)
    np.add.at(roles, functions, parts.import_hashes[imports])
    callers, callees = program.calls[roles[program.calls].all(axis=1)].T
    return combine(roles[callers], roles[callees]), callers


def _import_call_pairs(parts: ProgramParts) -> Found:
    sites = parts.program.import_calls
    callers, imports = sites[np.argsort(sites[:, 0], kind="stable")].T
    return neighbouring_pairs(parts.import_hashes[imports], callers)


def _imports(parts: ProgramParts) -> Found:
    return parts.import_hashes, np.arange(len(parts.import_hashes))


CALL_EDGES = Channel(
    name="call edges",
    number=2,
    view="code",
    source="function",
    find=_call_edges,
    weight=ChannelWeight(strength=0.4, floor=20.0, is_generic=True),
    locates=True,
)
IMPORT_CALL_PAIRS = Channel(
    name="import call pairs",
    number=3,
    view="code",
    source="function",
    find=_import_call_pairs,
    weight=ChannelWeight(strength=0.45, floor=20.0, is_generic=True),
    locates=True,
)
IMPORTS = Channel(
    name="imports",
    number=5,
    view="imports",
    source="import",
    find=_imports,
    weight=ChannelWeight(strength=0.15, floor=40.0, is_generic=True),
)
