"""JSON lines: a trace or an EMBER record on each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from kinsift.errors import InputError
from kinsift.inputs.formats.delimited import CODE_FENCE
from kinsift.inputs.formats.rows import record_origin
from kinsift.inputs.formats.task import BLOCK_BYTES
from kinsift.inputs.formats.text import open_text
from kinsift.inputs.formats.traces import as_record, calls_of, parse_json, read_json
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.inputs.workers.worker import describe_error
from kinsift.samples import Batch, Failure, Kind

_TRACE, _EMBER_2018, _EMBER_2024 = "a trace", "an EMBER 2018 record", "an EMBER2024 record"


def read_any_json(file: File, options: ReadOptions) -> Iterator[Batch]:
    """One document, or lines if the first is an object of its own. A long first line hides which from detection."""
    with open_text(file) as text:
        first = text.readline(options.limits.file_bytes).strip()
        goes_on = text.read(16).lstrip().startswith("{")
    is_lines = first.startswith("{") and first.endswith("}") and (goes_on or '"byteentropy"' in first)
    return read_json_lines(file, options) if is_lines else read_json(file, options)


def read_json_lines(file: File, options: ReadOptions) -> Iterator[Batch]:
    layout: str | None = None  # of the first sound record, which all must share
    row = 0
    with open_text(file) as text:
        while lines := text.readlines(BLOCK_BYTES):
            origins, failures = [], []
            samples: list[Any] = []
            for line in lines:
                if not line.strip() or line.startswith(("#", "//", CODE_FENCE)):
                    continue
                record: dict[str, Any] = {}
                try:
                    record = as_record(parse_json(line.removeprefix("\ufeff")))
                    samples.append(_sample(record, layout))
                    layout = layout or _layout_of(record)
                    origins.append(record_origin(file, _described(record), row, options.key_columns))
                except Exception as error:
                    origin = record_origin(file, _described(record), row, options.key_columns)
                    failures.append(Failure(origin, describe_error(error)))
                row += 1
            kind: Kind = "sequence" if layout in (None, _TRACE) else "table"
            yield Batch(kind, origins, _stacked(samples) if kind == "table" else samples, failures)


def _layout_of(record: dict[str, Any]) -> str:
    if "byteentropy" not in record:
        return _TRACE
    return _EMBER_2024 if "richheader" in record else _EMBER_2018


def _sample(record: dict[str, Any], expected: str | None) -> Any:
    layout = _layout_of(record)
    if expected not in (None, layout):
        raise InputError(f"not {expected}, as the file's first is")
    if layout == _TRACE:
        return calls_of(record)
    from kinsift.inputs.formats import ember, ember_2024

    return ember_2024.vector(record) if layout == _EMBER_2024 else ember.vector(record)


def _described(record: dict[str, Any]) -> dict[str, Any]:
    """EMBER's `label` only tells benign from malicious."""
    return record if _layout_of(record) == _TRACE else {name: record[name] for name in record.keys() - {"label"}}


def _stacked(vectors: list[Any]) -> Any:
    import numpy as np

    return np.array(vectors)
