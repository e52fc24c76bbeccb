"""A Python app that Nuitka compiled. Its machine code is a runtime and generated patterns, alike in all such apps.

What its authors wrote shows in the table of constants, where each module has a name, a 32-bit size and its values.
"""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from kinsift.programs.literals import keep_strings
from kinsift.programs.native.self_description.memory import Layout
from kinsift.programs.program import Program, Provenance

_LOADER = "nuitka_module_loader"
_FIRST_SECTION = re.compile(rb"\.bytecode\0")
_SECTION = re.compile(rb"(?s)([\w.-]{0,256})\0(.{4})")
_TEXT = re.compile(rb"[au]([\t\n -~]+)")  # behind the tag of a name or of a string
_SHORTEST = 10  # shorter ones are mostly Python's own names
_MOST_STARTS = 16
_MOST_SECTIONS = 100_000


def describe_nuitka(program: Program, layout: Layout) -> Program | None:
    """Only the main module counts, where there is one: nothing tells the app's other modules from its libraries."""
    if _LOADER not in program.strings:
        return None
    data = layout.data
    starts = [found.start() for found in _FIRST_SECTION.finditer(data)][:_MOST_STARTS]
    modules = {name: values for start in starts for name, values in _modules(data, start).items()}
    own = modules.get(b"__main__", b"\0".join(modules.values()))
    texts = [text.decode() for text in _TEXT.findall(own)]
    texts = [text for text in texts if len(text) >= _SHORTEST and not text.endswith(("__", ".py"))]
    return replace(
        program,
        strings=keep_strings(texts, ()),
        string_uses=program.string_uses[:0],
        provenance=np.full(len(program.addresses), Provenance.RUNTIME, np.uint8),
        runtime="Nuitka",
    )


def _modules(data: bytes, place: int) -> dict[bytes, bytes]:
    """Each section ends with a full stop. The first two hold the standard library and the runtime's constants."""
    modules = {}
    for _ in range(_MOST_SECTIONS):
        if not (section := _SECTION.match(data, place)):
            break
        place = section.end() + int.from_bytes(section[2], "little")
        if place == section.end() or data[place - 1 : place] != b".":
            break
        if section[1] not in (b"", b".bytecode"):
            modules[section[1]] = data[section.end() : place]
    return modules
