"""The columns that describe a row and are never features."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any

from kinsift._util.numbers import is_blank
from kinsift.inputs.formats.task import hash_name
from kinsift.inputs.walk import File
from kinsift.samples import Origin

# Each in order of preference.
HASH_COLUMNS = ("sha256", "sha_256", "sha256_hash", "sha1", "sha_1", "sha1_hash", "md5", "md5_hash")
FILE_COLUMNS = ("filename", "file_name", "filepath", "file_path")
ID_COLUMNS = ("id", *HASH_COLUMNS, *FILE_COLUMNS)
FAMILY_COLUMNS = ("family", "family_name", "malware_family", "family_label", "avclass", "avclass_family")
LABEL_COLUMNS = ("label", "class")  # these may only tell malicious from benign
DATE_COLUMNS = ("date", "first_seen", "first_seen_utc", "appeared", "first_submission_date")
GROUP_COLUMNS = ("dup_group",)
DESCRIBING_COLUMNS = frozenset((*ID_COLUMNS, *FAMILY_COLUMNS, *LABEL_COLUMNS, *DATE_COLUMNS, *GROUP_COLUMNS))
TOTALS = "the row holds totals, and is no sample"
_VERDICT = re.compile(
    r"(?i)-?1(\.0)?|0(\.0)?|true|false|yes|no|benign|clean|goodware|legitimate|malicious|malware|unknown"
)


def are_verdicts(labels: Iterable[str | None]) -> bool:
    """Whether labels say no more than malicious, benign or neither."""
    return all(label is None or _VERDICT.fullmatch(label) or is_blank(label) for label in set(labels))


def family_column(candidates: Mapping[str, Sequence[str | None]]) -> str | None:
    """The first that is called a family. Else the first label column that holds more than verdicts, or the first."""
    named = (name for name in candidates if name not in LABEL_COLUMNS)
    telling = (name for name, cells in candidates.items() if not are_verdicts(cells))
    return next(chain(named, telling, candidates), None)


def first_present(names: Sequence[str], present: Container[str]) -> str | None:
    return next((name for name in names if name in present), None)


@dataclass
class RowOrigins:
    """Makes the origins of one file's rows. Columns go by their `column_key`."""

    file: File
    key_columns: tuple[str, ...] = ()  # by which the label file names its samples
    family: str | None = field(default=None, init=False)  # the column, chosen by the first rows

    def of(self, columns: Mapping[str, Sequence[Any]], rows: Sequence[int]) -> list[Origin]:
        """`rows` count from 0. A row without an id is `file#1`, `file#2`, ..."""
        absent = [None] * len(rows)

        def cells(name: str | None) -> list[Any]:
            return absent if name is None else list(map(_text, columns[name]))

        if self.family not in columns:
            self.family = family_column(
                {name: cells(name) for name in (*FAMILY_COLUMNS, *LABEL_COLUMNS) if name in columns}
            )
        shared = first_present(self.key_columns, columns)
        id_column = first_present(ID_COLUMNS, columns)
        ids, shared_cells = cells(id_column), cells(shared)
        hashed = [cells(name) for name in HASH_COLUMNS if name in columns and name != id_column]
        hashes = _hashes([column for column in (ids, *hashed) if column is not absent], len(rows))
        return list(
            map(
                Origin,
                [id or f"{self.file.id}#{row + 1}" for id, row in zip(ids, rows, strict=True)],
                *hashes,
                repeat(self.file.family) if self.family is None else cells(self.family),
                cells(first_present(DATE_COLUMNS, columns)),
                cells(first_present(GROUP_COLUMNS, columns)),
                rows,
                absent if shared is None else [cell and (shared, cell) for cell in shared_cells],
                repeat((self.file.family or "") if self.family in LABEL_COLUMNS else None),
            )
        )


def record_origin(file: File, record: Mapping[str, Any], row: int, key_columns: tuple[str, ...] = ()) -> Origin:
    columns = {name: [record[name]] for name in record.keys() & DESCRIBING_COLUMNS.union(key_columns)}
    return RowOrigins(file, key_columns).of(columns, [row])[0]


def _hashes(columns: list[list[str | None]], count: int) -> list[list[str | None]]:
    """The rows' SHA-256, SHA-1 and MD5, from whichever columns hold them."""
    hashes: dict[str, list[str | None]] = {name: [None] * count for name in ("sha256", "sha1", "md5")}
    for column in columns:
        for place, text in enumerate(column):
            if text and len(text) >= 32 and (name := hash_name(text)):
                hashes[name][place] = text.lower()
    return list(hashes.values())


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
