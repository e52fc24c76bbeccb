"""Reading a script in any language."""

from __future__ import annotations

from dataclasses import replace

from kinsift.programs.program import Program, without_code
from kinsift.programs.scripts.describe import describe
from kinsift.programs.scripts.detection import script_language
from kinsift.programs.scripts.kinds import FORMAT
from kinsift.programs.scripts.peeling import peel


def read_script(data: bytes, base_address: int | None = None) -> Program:
    """In the likeliest language, since only its name may have said that it is a script."""
    if script_language(data) == "python":
        return _read_python(data)
    peeled = peel(bytes(data))
    if peeled.outer_language == "python":
        return _read_python(data)
    if not peeled.layers:
        reason = f"packed: {peeled.hidden_by}" if peeled.hidden_by else "too little code: none"
        return without_code(FORMAT, peeled.language or "markup", reason)
    program = describe(sorted(peeled.layers, key=lambda layer: int(layer.lines[0])), peeled.language)
    return replace(program, opaque=f"packed: {peeled.hidden_by}") if program.opaque and peeled.hidden_by else program


def _read_python(data: bytes) -> Program:
    from kinsift.programs.bytecode.python import app
    from kinsift.programs.scripts.text import as_text, is_wide

    return app.read_script(as_text(data).encode() if is_wide(data) else data)
