"""The columns that describe a row and are never features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

from kinsift.inputs.formats.task import hash_name
from kinsift.inputs.walk import File
from kinsift.samples import Origin

# For each part of an origin, its columns in order of preference.
_COLUMNS = {
    "id": ("id", "sha256", "sha1", "md5"),
    "sha256": ("sha256",),
    "sha1": ("sha1",),
    "md5": ("md5",),
    "family": ("family", "label", "class"),
    "date": ("date", "first_seen"),
    "group": ("dup_group",),
}
DESCRIBING_COLUMNS = frozenset(name for names in _COLUMNS.values() for name in names)


def row_origins(file: File, columns: Mapping[str, Sequence[Any]], rows: Sequence[int]) -> list[Origin]:
    """`columns` are keyed by `column_key`, and `rows` count from 0. A row without an id is `file#1`, `file#2`, ..."""
    found = [next((columns[name] for name in names if name in columns), None) for names in _COLUMNS.values()]
    absent = [None] * len(rows)
    ids, *hashed, families, dates, groups = (absent if column is None else list(map(_text, column)) for column in found)
    hashes: dict[str | None, list[Any]] = {name: absent.copy() for name in ("sha256", "sha1", "md5")}
    for column in (ids, *hashed):
        for place, text in enumerate(() if column is absent else column):
            if text and len(text) >= 32 and (name := hash_name(text)):
                hashes[name][place] = text.lower()
    named = [id or f"{file.id}#{row + 1}" for id, row in zip(ids, rows, strict=True)]
    labels = repeat(file.family) if families is absent else families
    return list(map(Origin, named, *hashes.values(), labels, dates, groups, rows))


def record_origin(file: File, record: Mapping[str, Any], row: int) -> Origin:
    return row_origins(file, {name: [record[name]] for name in DESCRIBING_COLUMNS & record.keys()}, [row])[0]


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, int):
        return str(value)
    if value is None or value != value:
        return None
    if isinstance(value, bytes):
        return _text(value.decode(errors="backslashreplace"))
    # A gap elsewhere in the column turns 1 into 1.0.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
