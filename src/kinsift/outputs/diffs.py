"""A diff as a table or as records."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from kinsift.analysis.explain.evidence import place_of
from kinsift.kinship.diffing.changes import KINDS, Change, Diff
from kinsift.outputs.records import write_records

COLUMNS = tuple(field.name for field in fields(Change))
_TABLE_COLUMNS = ("change", "kind", "old", "new", "similarity", "size", "text")
_TEXTS_SHOWN, _LONGEST_TEXT = 3, 40
BY_FACTS = (
    'The two come from different compilers or processors, so "same" means the same strings, imports, numbers and '
    "callees, and about as many branches."
)


def write_diff(diff: Diff, format: str, *, shows_same: bool = False) -> None:
    """Only the table leaves out the functions that are the same."""
    if format != "table":
        write_records(diff.records(), format, COLUMNS)
    elif shown := [each for each in diff.changes if shows_same or each.change != "same"]:
        write_records((_row(each, diff) for each in shown), format, _TABLE_COLUMNS)


def summary_lines(diff: Diff) -> list[str]:
    parts = []
    for kind in KINDS:
        counts = diff.counts(kind)
        listed = counts if kind == "function" else ("added", "removed")
        parts.append(f"{kind.capitalize()}s: {', '.join(f'{counts[change]:,} {change}' for change in listed)}.")
    return [f"From {diff.old.id} to {diff.new.id}", " ".join(parts), *cautions(diff)]


def cautions(diff: Diff) -> list[str]:
    return [BY_FACTS] * (diff.basis == "facts") + diff.notes


def places(change: Change, diff: Diff) -> list[str | None]:
    sides = (change.old, diff.old), (change.new, diff.new)
    return [None if address is None else place_of(address, side.unit) for address, side in sides]


def describe_size(change: Change) -> str | None:
    sizes = dict.fromkeys(size for size in (change.old_size, change.new_size) if size is not None)
    return " > ".join(map(str, sizes)) or None


def _row(change: Change, diff: Diff) -> dict[str, Any]:
    old, new = places(change, diff)
    texts = [*(f"+{_shortened(text)}" for text in change.came), *(f"-{_shortened(text)}" for text in change.went)]
    more = f"and {len(texts) - _TEXTS_SHOWN} more" if len(texts) > _TEXTS_SHOWN else None
    text = " ".join(filter(None, [change.text, *texts[:_TEXTS_SHOWN], more]))
    return change.record() | {"old": old, "new": new, "size": describe_size(change), "text": text}


def _shortened(text: str) -> str:
    return f'"{text}"' if len(text) <= _LONGEST_TEXT else f'"{text[:_LONGEST_TEXT]}..."'
