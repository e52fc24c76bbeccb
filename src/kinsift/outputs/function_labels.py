"""Functions' labels as records, which the scripts for disassemblers read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from kinsift.analysis.explain.evidence import place_of
from kinsift.analysis.explain.function_labels import OWN, FunctionLabel, FunctionLabels
from kinsift.outputs.records import write_records
from kinsift.outputs.text import printable

TABLE_COLUMNS = ("address", "size", "whose", "family", "counterpart", "match", "similarity", "name")
COLUMNS = (*TABLE_COLUMNS, "known_sha256", "comment")
_HASH_SHOWN = 12
_WITHOUT_BRACES = str.maketrans("{}", "()")  # Ghidra takes "{@execute ...}" in a comment for a link that runs a program


def label_records(labels: FunctionLabels) -> Iterator[dict[str, Any]]:
    for label in labels.functions:
        has_counterpart = label.counterpart is not None
        yield vars(label) | {
            "address": place_of(label.address, labels.unit),
            "counterpart": None if label.counterpart is None else place_of(label.counterpart, labels.unit),
            "known_sha256": labels.known_sha256 if has_counterpart else None,
            "comment": _comment(label, labels),
        }


def write_labels(labels: FunctionLabels, format: str) -> None:
    write_records(label_records(labels), format, COLUMNS, TABLE_COLUMNS)


def summary_lines(labels: FunctionLabels) -> list[str]:
    whose = Counter(label.whose for label in labels.functions)
    lines = [f"{labels.id}: {len(labels.functions):,} functions, {whose[OWN]:,} of them its own."]
    if labels.verdict and labels.known_id is not None:
        paired = sum(label.counterpart is not None for label in labels.functions)
        family, verdict = labels.verdict.nearest, labels.verdict.verdict
        lines.append(f"The verdict is {verdict}. {paired:,} have a counterpart in {labels.known_id}, of {family}.")
    elif labels.verdict:
        lines.append(f"The verdict is {labels.verdict.verdict}, and no family is near, so none has a counterpart.")
    return lines + labels.notes


def _comment(label: FunctionLabel, labels: FunctionLabels) -> str:
    text = "own code" if label.whose == OWN else label.whose
    if label.counterpart is not None:
        verb = {"same": "same as", "changed": "changed from", "similar": "similar to"}[str(label.match)]
        sample = (labels.known_sha256 or "")[:_HASH_SHOWN]
        text += f", {verb} {place_of(label.counterpart, labels.unit)} in {label.family} {sample}".rstrip()
    return printable(text).translate(_WITHOUT_BRACES)
