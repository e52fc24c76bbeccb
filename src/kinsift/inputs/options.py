"""How inputs are read, and the limits that they are read under."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from kinsift._util.columns import ModelColumns
from kinsift.errors import InputError, SettingError
from kinsift.filetypes.dump_names import address_in_name

MIB, GIB = 1 << 20, 1 << 30
DEFAULT_PASSWORD = "infected"
WRONG_PASSWORD = "encrypted with another password (give it with --password), or damaged"


@dataclass(frozen=True)
class Limits:
    """Past one of these, the file gets an error that names it and the batch goes on."""

    file_bytes: int = GIB  # of a program or an archive member; tables on disk are streamed
    unpacked_bytes: int = 256 * GIB  # of one archive, nested ones included
    expansion: int = 1000  # bytes unpacked per byte of archive, once `file_bytes` have been unpacked
    members: int = 2_000_000  # of one archive, nested ones included
    nesting: int = 8
    seconds: float = 300  # for one program, archive member or block of rows
    memory_bytes: int = 6 * GIB  # resident, of one worker

    @classmethod
    def of(cls, changed: Mapping[str, Any] | None) -> Limits:
        """The default limits but for those named."""
        names = [field.name for field in fields(cls)]
        for name, value in (changed or {}).items():
            if name not in names:
                raise SettingError(f"there is no limit called {name!r}; the limits are {', '.join(names)}")
            if not isinstance(value, int | float) or not value >= 0:
                raise SettingError(f"the limit {name} must be a number that is not negative, not {value!r}")
        return cls(**changed or {})

    def check_file_size(self, size: int) -> None:
        if size > self.file_bytes:
            raise InputError(f"past the file size limit of {describe_size(self.file_bytes)}")


@dataclass(frozen=True)
class ReadOptions:
    jobs: int | None = None  # None is every core
    cache: bool = True
    labels: Path | None = None
    passwords: tuple[str, ...] = ()  # tried before "infected"
    base_address: int | None = None  # of raw memory dumps
    limits: Limits = Limits()
    image_shape: tuple[int, ...] | None = None  # (height, width) or (height, width, 3) that pictures are fitted to
    scheduler: str | None = None  # a Dask scheduler's address
    columns: ModelColumns | None = None  # of the model that the rows are read for
    picture_side: int = 64  # larger pictures are shrunk to a square of this side
    key_columns: tuple[str, ...] = ()  # by which the label file names its samples, the surest first
    labels_by_order: bool = False  # the label file's rows go with the table's, one by one
    learns_droppers: bool = False  # the labels name droppers and loaders themselves, and not their payloads

    def base_address_of(self, path: str) -> int | None:
        """The one that the user gave, or else the one in a dump's name."""
        return address_in_name(path) if self.base_address is None else self.base_address

    @property
    def workers(self) -> int:
        if self.jobs:
            return self.jobs
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe_size(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB")):
        if size >= unit:
            return f"{size / unit:.4g} {name}"
    return f"{size:,} bytes"
