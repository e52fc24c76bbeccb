"""Programs in Object Pascal, from Delphi, C++Builder or Free Pascal."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kinsift._util.arrays import distinct, distinct_pairs, find
from kinsift.programs.native.self_description.delphi import delphi_marks
from kinsift.programs.native.self_description.free_pascal import free_pascal_marks
from kinsift.programs.native.self_description.memory import Layout, holds
from kinsift.programs.native.self_description.units import Marks, with_units
from kinsift.programs.program import Program, Provenance


def describe_pascal(program: Program, layout: Layout) -> Program | None:
    if not holds(layout.image, b"\x07TObject"):
        return None
    marks = delphi_marks(layout.image) or free_pascal_marks(layout.image)
    if marks is None:
        return None
    described = with_units(program, layout.starts, marks)
    return _without_stock_text(described, layout, marks) if (described.provenance > Provenance.OWN).any() else described


def _without_stock_text(program: Program, layout: Layout, marks: Marks) -> Program:
    """Most text of such a program is names of types and properties, and stock messages, to which no code refers.

    Amid the code, it belongs to the unit that it lies in. Elsewhere it is kept if a variable points to it. What is left
    lies in type information and resources, where a form is made of the same words in every program.
    """
    image, (strings, places) = layout.image, layout.string_places.T
    is_used = np.zeros(len(program.strings), bool)
    is_used[program.string_uses[:, 1]] = True
    strings, places = strings[~is_used[strings]], places[~is_used[strings]]
    following = layout.starts.searchsorted(places)
    amid_code = image.is_code(places) & (following < len(layout.starts))
    if len(marks.unit_ends):
        amid_code &= places < marks.unit_ends.max()  # the list of all units follows
    owners, owned = following[amid_code], strings[amid_code]

    is_kept = is_used.copy()
    is_kept[strings[find(distinct(image.pointers[:, 1]), places) >= 0]] = True
    is_kept[owned] = True
    is_kept[owned[program.provenance[owners] > Provenance.OWN]] = False
    uses = np.concatenate([program.string_uses, np.column_stack([owners, owned]).astype(np.int32)])
    return replace(program, string_uses=distinct_pairs(*uses.T).astype(np.int32)).without_strings(~is_kept)
