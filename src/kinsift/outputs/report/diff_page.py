"""The page of `diff`: two programs side by side, with their paired functions."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from kinsift._util import destinations
from kinsift.kinship.diffing.changes import CHANGES, Change, Compared, Diff
from kinsift.outputs.diffs import cautions, describe_size, places
from kinsift.outputs.report.data import inert
from kinsift.outputs.report.page import filled


def write_diff_page(diff: Diff, path: str | os.PathLike[str]) -> None:
    """Draw what `kinsift.diff` found, on one self-contained HTML page."""
    page = filled("diff.html", ["scripts", "scripts/diff"], inert(_data(diff)))
    with destinations.REPORT.replacing(Path(path)) as partial:
        partial.write_text(page, "utf-8")


def _data(diff: Diff) -> dict[str, Any]:
    functions = [each for each in diff.changes if each.kind == "function"]
    return {
        "changes": CHANGES,
        "programs": [_program_data(diff.old, functions, "old"), _program_data(diff.new, functions, "new")],
        "functions": [_function_data(each, diff) for each in functions],
        "texts": [[each.kind, each.change, each.text] for each in diff.changes if each.kind != "function"],
        "cautions": cautions(diff),
    }


def _program_data(program: Compared, functions: list[Change], side: str) -> dict[str, Any]:
    """`order` has its listed functions by address, since a browser's numbers cannot hold every address."""
    held = [number for number, each in enumerate(functions) if getattr(each, side) is not None]
    return {
        "id": program.id,
        "sha256": program.sha256,
        "about": f"{program.format}, {program.architecture}, {len(held):,} of {program.functions:,} functions",
        "order": sorted(held, key=lambda number: getattr(functions[number], side)),
    }


def _function_data(change: Change, diff: Diff) -> dict[str, Any]:
    return {
        "change": change.change,
        "places": places(change, diff),
        "sizes": [change.old_size, change.new_size],
        "size": describe_size(change),
        "similarity": None if change.similarity is None else f"{change.similarity:.3f}",
        "confidence": None if change.confidence is None else f"{change.confidence:.3f}",
        "name": change.text,
        "came": change.came,
        "went": change.went,
    }
