"""Which files have a reader, and the line of one that has none."""

from __future__ import annotations

from kinsift.filetypes.filetype import LONGEST_HEAD_BYTES
from kinsift.filetypes.identify import is_zipped_program, looks_like_program
from kinsift.inputs.walk import File
from kinsift.samples import Failure, Origin


def is_program(file: File) -> bool:
    """Of a file that has been through unpacking, which gives a zip that is one program its type."""
    return is_zipped_program(file.origin.type) or looks_like_program(file.read(LONGEST_HEAD_BYTES), file.name)


def unsupported(origin: Origin) -> Failure:
    if origin.has_members:
        return Failure(origin, "a file that carries others, with no code of its own", "container")
    reason = "not a program in a known format" if origin.type == "data" else f"not a program: its type is {origin.type}"
    return Failure(origin, reason, "unsupported")
