"""Samples as they leave the readers."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any, Literal, TypeAlias

Kind: TypeAlias = Literal["program", "table", "sequence", "graph", "image"]
PLURALS: dict[Kind, str] = {
    "program": "programs",
    "table": "table rows",
    "sequence": "traces",
    "graph": "graphs",
    "image": "images",
}


@dataclass(slots=True, unsafe_hash=True)  # a frozen one takes five times as long to make, and tables have millions
class Origin:
    """Where a sample came from, and what came with it. Never changed once made."""

    id: str  # a path, "archive.zip!member", or a row's id
    sha256: str | None = None
    sha1: str | None = None
    md5: str | None = None
    family: str | None = None  # None is unlabelled
    date: str | None = None  # ISO 8601
    group: str | None = None  # samples that the user marked as duplicates share one
    row: int | None = None  # its place among the rows of its table, from 0
    key: tuple[str, str] | None = None  # the column that its table shares with the label file, and its cell there
    folder: str | None = None  # its folder's family, where `family` came from a column that may only hold verdicts
    type: str | None = None  # of the file, such as "pe", "nsis" or "pdf"
    size: int | None = None  # of the file, in bytes
    holder: Origin | None = None  # for a member, the archive or wrapper that held it
    companion: bool = False  # an interpreter, plug-in or library that came with a payload: judged, but never learned
    packer: str | None = None  # that was taken off before reading
    has_members: bool = False  # it is a wrapper or a carrier, and its members' lines follow its own
    remark: str | None = None  # for the verdict's reason: how much of the file was not read

    def lineage(self) -> Iterator[Origin]:
        """Itself, and then all that holds it, outwards."""
        origin: Origin | None = self
        while origin:
            yield origin
            origin = origin.holder

    @property
    def submitted(self) -> Origin:
        """The file that the user gave."""
        return self.holder.submitted if self.holder else self

    @property
    def wrapped(self) -> bool:
        """Whether it lies in a wrapper or a carrier, and not only in plain archives."""
        return self.holder is not None and (self.holder.has_members or self.holder.wrapped)

    def with_hashes(self, data: bytes) -> Origin:
        sha256, sha1, md5 = (hashlib.new(name, data, usedforsecurity=False) for name in ("sha256", "sha1", "md5"))
        return replace(self, sha256=sha256.hexdigest(), sha1=sha1.hexdigest(), md5=md5.hexdigest(), size=len(data))


@dataclass(frozen=True)
class Failure:
    """A file or row that gave no sample. Only an "error" is a fault: a wrapper or a document is sound."""

    origin: Origin
    reason: str
    verdict: Literal["error", "unsupported", "container"] = "error"


@dataclass(frozen=True)
class Batch:
    """Samples of one kind, in the form that `OpenSetClassifier.fit` takes.

    `samples` is a list of `Program`, a DataFrame or (sparse) array, a list of token lists, a list of sparse adjacency
    matrices, or an array of images. It has one entry per origin. A batch may hold failures only.
    """

    kind: Kind
    origins: list[Origin]
    samples: Any
    failures: list[Failure] = field(default_factory=list)

    def __reduce__(self) -> tuple[Any, ...]:
        # Millions of origins cross the pipe from workers, and columns do so several times as fast as objects.
        columns = [list(map(part, self.origins)) for part in _ORIGIN_PARTS]
        return _from_columns, (self.kind, columns, self.samples, self.failures)

    @classmethod
    def of(cls, kind: Kind, samples: Any) -> Batch:
        """Samples that came from no file. Their ids are their positions."""
        return cls(kind, [Origin(str(row)) for row in range(count_samples(samples))], samples)

    @classmethod
    def failed(cls, origin: Origin, reason: str) -> Batch:
        return cls("program", [], [], [Failure(origin, reason)])

    def take(self, rows: Sequence[int]) -> Batch:
        """These samples alone, without the failures."""
        return Batch(self.kind, [self.origins[row] for row in rows], take_rows(self.samples, rows))

    def refusing(self, reasons: Mapping[int, str]) -> Batch:
        """The batch with the given rows turned into failures."""
        if not reasons:
            return self
        kept = self.take([row for row in range(len(self.origins)) if row not in reasons])
        refused = [Failure(self.origins[row], reason) for row, reason in sorted(reasons.items())]
        return replace(kept, failures=self.failures + refused)


_ORIGIN_PARTS = [attrgetter(part.name) for part in fields(Origin)]


def _from_columns(kind: Kind, columns: list[list[Any]], samples: Any, failures: list[Failure]) -> Batch:
    return Batch(kind, list(map(Origin, *columns)), samples, failures)


def is_frame(samples: Any) -> bool:
    """Whether these are a DataFrame. Asking does not import pandas, which the main job does without."""
    return "pandas" in sys.modules and isinstance(samples, sys.modules["pandas"].DataFrame)


def count_samples(samples: Any) -> int:
    return len(samples) if isinstance(samples, list) else samples.shape[0]


def sample_at(samples: Any, row: int) -> Any:
    return samples.iloc[row] if is_frame(samples) else samples[row]


def take_rows(samples: Any, rows: Any) -> Any:
    if isinstance(samples, list):
        return [samples[row] for row in rows]
    return samples.iloc[rows].reset_index(drop=True) if is_frame(samples) else samples[rows]
