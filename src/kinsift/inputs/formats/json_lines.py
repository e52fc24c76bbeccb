"""JSON lines: a trace or an EMBER record on each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from kinsift.inputs.formats.rows import record_origin
from kinsift.inputs.formats.task import BLOCK_BYTES, open_text
from kinsift.inputs.formats.traces import as_record, calls_of, parse_json
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.inputs.workers.worker import describe_error
from kinsift.samples import Batch, Failure, Kind


def read_json_lines(file: File, options: ReadOptions) -> Iterator[Batch]:
    kind: Kind | None = None
    row = 0
    with open_text(file) as text:
        while lines := text.readlines(BLOCK_BYTES):
            origins, failures = [], []
            samples: list[Any] = []
            for line in lines:
                if not line.strip() or line.startswith(("#", "//")):
                    continue
                record: dict[str, Any] = {}
                try:
                    record = as_record(parse_json(line.removeprefix("\ufeff")))
                    if (kind or _kind_of(record)) == "table":
                        from kinsift.inputs.formats import ember

                        raw, record = record, ember.described(record)
                        samples.append(ember.vector(raw))
                    else:
                        samples.append(calls_of(record))
                    kind = kind or ("sequence" if isinstance(samples[-1], list) else "table")
                    origins.append(record_origin(file, record, row))
                except Exception as error:
                    failures.append(Failure(record_origin(file, record, row), describe_error(error)))
                row += 1
            yield Batch(kind or "sequence", origins, _stacked(samples) if kind == "table" else samples, failures)


def _kind_of(record: dict[str, Any]) -> Kind:
    return "table" if "byteentropy" in record else "sequence"


def _stacked(vectors: list[Any]) -> Any:
    import numpy as np

    return np.array(vectors)
