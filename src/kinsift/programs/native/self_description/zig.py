"""Zig programs. A release build cites no source, but it shows its runtime in another way.

Zig compiles only the functions that a program refers to, and then links its library of arithmetic and memory routines
whole. So a run of functions that nothing leads to is the runtime's.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kinsift._util.arrays import covered
from kinsift.programs.native.self_description.memory import Layout
from kinsift.programs.native.self_description.source_paths import with_cited_files
from kinsift.programs.native.self_description.units import reached_from
from kinsift.programs.program import Program, Provenance

ZIG = "Zig"
_START_UP_EXPORTS = {"_DllMainCRTStartup", "__xl_z"}  # which other toolchains keep to themselves
_PANICS = (
    "reached unreachable code",
    "attempt to use null value",
    "Unable to dump stack trace",
    "Cannot print stack trace",
    "aborting due to recursive panic",
    "attempt to unwrap error",
)
_SHORTEST_RUN = 8  # functions


def describe_zig(program: Program, layout: Layout) -> Program | None:
    image = layout.image
    described = with_cited_files(program, layout, ZIG, ".zig")
    if not (described or _START_UP_EXPORTS & image.exports or _has_stock_panics(program, layout)):
        return None
    described = described or replace(program, provenance=np.zeros(len(layout.starts), np.uint8), runtime=ZIG)
    if not len(image.exported) and image.entry is None:  # a dump does not say where it is entered
        return described
    roots = np.isin(layout.starts, np.r_[image.pointers[:, 1], image.exported, image.entry or 0])
    live = np.r_[-1, np.flatnonzero(reached_from(program, roots)), len(roots)]
    is_long = np.diff(live) > _SHORTEST_RUN
    is_dead = covered(len(roots), live[:-1][is_long] + 1, live[1:][is_long])
    provenance = np.where(is_dead, np.uint8(Provenance.RUNTIME), described.provenance)
    provenance[program.exported] = Provenance.OWN
    return replace(described, provenance=provenance)


def _has_stock_panics(program: Program, layout: Layout) -> bool:
    """Code must refer to one, since they may be those of a program that this one carries."""
    panics = [panic for panic in _PANICS if panic in layout.text]
    used = (program.strings[string] for string in program.string_uses[:, 1])
    return len(panics) >= 2 and any(panic in text for text in used for panic in panics)
