"""Keeping the padding at the end of an inflated file out of all that follows."""

from __future__ import annotations

from kinsift.inputs.walk import File
from kinsift.programs.padding.removal import without_trailing_padding


def trimmed(file: File) -> File:
    """Its line keeps the hashes and the size of the whole file."""
    data = file.read(file.size)
    shorter = without_trailing_padding(data)
    if len(shorter) == len(data):
        return file
    origin = file.origin if file.origin.sha256 else file.origin.with_hashes(data)
    return File(file.id, shorter, len(shorter), file.family, file.given, origin)
