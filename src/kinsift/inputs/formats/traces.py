"""Call traces: plain lists of calls, and CAPE or Cuckoo sandbox reports."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from kinsift.errors import InputError
from kinsift.inputs.formats.delimited import column_key
from kinsift.inputs.formats.rows import record_origin
from kinsift.inputs.formats.task import origin_of_derived
from kinsift.inputs.formats.text import read_text
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.inputs.workers.worker import describe_error
from kinsift.samples import Batch, Failure, Origin

LONGEST_TRACE = 50_000_000
_CALL_FIELDS = ("calls", "tokens", "sequence", "trace")


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg} at character {error.pos}") from None


def as_record(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"calls": value}
    if not isinstance(value, dict):
        raise InputError("not a JSON object or list")
    return {column_key(name): field for name, field in value.items()}


def calls_of(record: dict[str, Any]) -> list[str]:
    calls: Any
    if "behavior" in record:
        calls = _sandbox_calls(record["behavior"] or {})
    else:
        calls = next((record[name] for name in _CALL_FIELDS if name in record), None)
    calls = calls.split() if isinstance(calls, str) else calls
    distinct: set[Any] = {None}
    with suppress(TypeError):
        distinct = set(calls)
    if not isinstance(calls, list) or not set(map(type, distinct)) <= {str, int}:
        raise InputError("has no `calls` field that lists names or numbers")
    if not calls:
        raise InputError("the trace holds no calls")
    names = {call: _name_of(call) for call in distinct}
    return list(map(names.__getitem__, calls))


@lru_cache(1 << 16)
def _name_of(call: str | int) -> str:
    """One object per name keeps long traces small, here and on the way to the parent."""
    return sys.intern(str(call).strip())


def _sandbox_calls(behavior: dict[str, Any]) -> list[str]:
    """Thread by thread, because the way that threads interleave is chance."""
    threads: dict[tuple[int, str], list[str]] = {}
    length = 0
    for number, process in enumerate(behavior.get("processes") or []):
        for call in process.get("calls") or []:
            times = _repeats(call) + 1
            if (length := length + times) > LONGEST_TRACE:
                raise InputError(f"past the limit of {LONGEST_TRACE:,} calls")
            threads.setdefault((number, str(call.get("thread_id", call.get("tid")))), []).extend([call["api"]] * times)
    return [name for calls in threads.values() for name in calls]


def _repeats(call: dict[str, Any]) -> int:
    try:
        return max(int(call.get("repeated") or 0), 0)
    except (ValueError, OverflowError):
        raise InputError(f"a call's `repeated` is {call['repeated']!r:.40}, which is no count") from None


def read_json(file: File, options: ReadOptions) -> Iterator[Batch]:
    """One report or trace, or a list of them."""
    document = parse_json(read_text(file, options))
    if isinstance(document, list) and not any(isinstance(item, str | int) for item in document):
        batch = Batch("sequence", [], [])
        for row, item in enumerate(document):
            origin = record_origin(file, {}, row)
            try:
                record = as_record(item)
                origin = record_origin(file, record, row, options.key_columns)
                batch.samples.append(calls_of(record))
                batch.origins.append(origin)
            except Exception as error:
                batch.failures.append(Failure(origin, describe_error(error)))
        yield batch
        return
    record = as_record(document)
    origin = _report_origin(file, record)
    try:
        yield Batch("sequence", [origin], [calls_of(record)])
    except InputError as error:
        yield Batch.failed(origin, str(error))


def _report_origin(file: File, record: dict[str, Any]) -> Origin:
    target = record.get("target")
    sample = target.get("file") if isinstance(target, dict) else None
    if isinstance(sample, dict):
        record = {name: sample.get(name) for name in ("sha256", "sha1", "md5")}
    described = replace(record_origin(file, record, 0), id=file.id, row=None)
    if described.sha256 or described.md5:
        return described
    return replace(origin_of_derived(file), family=described.family, date=described.date, group=described.group)
