"""The worker's task for a data file, and what its readers share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kinsift._util.importing import imported
from kinsift.errors import InputError
from kinsift.inputs.formats.detection import Format
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.samples import Batch, Origin

BLOCK_BYTES = 16 << 20  # of text or numbers that are read, sent and judged at a time
_HASH_NAMES = {32: "md5", 40: "sha1", 64: "sha256"}


def read_data(emit: Callable[[Batch], None], format: Format, file: File, options: ReadOptions) -> None:
    empty = True
    for batch in imported(format.reader, __package__)(file, options, *format.arguments):
        if batch.origins or batch.failures:
            emit(batch)
            empty = False
    if empty:
        raise InputError("the file holds no samples")


def read_bundle(
    emit: Callable[[list[Batch | None]], None], files: list[tuple[Format, File]], options: ReadOptions
) -> None:
    """One batch for each file of a light format, or None where it fails."""
    batches: list[Batch | None] = []
    for format, file in files:
        try:
            read_data(batches.append, format, file, options)
        except Exception:
            batches.append(None)
    emit(batches)


def hash_name(text: str) -> str | None:
    """The digest that this text is, if any."""
    try:
        return (
            _HASH_NAMES[len(text)] if len(text) in _HASH_NAMES and 2 * len(bytes.fromhex(text)) == len(text) else None
        )
    except ValueError:
        return None


def origin_of_derived(file: File) -> Origin:
    """A file derived from a program is named by that program's hash. Otherwise it goes by its own."""
    stem = file.name.partition(".")[0]
    name = hash_name(stem)
    hashes: dict[str, Any] = {name: stem.lower()} if name else {}
    return replace(file.origin, **hashes) if hashes else file.origin.with_hashes(file.read())
