"""One object for each kind of input, which holds all that differs between them."""

from __future__ import annotations

from kinsift._util.checks import chosen
from kinsift.kinds.graph import Graphs
from kinsift.kinds.image import Images
from kinsift.kinds.kind import InputKind
from kinsift.kinds.program import Programs
from kinsift.kinds.table import Tables
from kinsift.kinds.trace import Traces

KINDS: dict[str, InputKind] = {kind.name: kind for kind in (Programs(), Tables(), Traces(), Graphs(), Images())}


def kind_named(name: str) -> InputKind:
    return chosen(KINDS, name, "kind")
