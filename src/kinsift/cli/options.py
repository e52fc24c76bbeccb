"""Arguments and options that several commands share."""

from __future__ import annotations

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from kinsift._util.entry_points import registered
from kinsift.errors import SettingError


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"


def verdict_format(name: str) -> str:
    """One of ours, or one that an installed package registers."""
    own = (*Format, "misp", "stix")
    if name.lower() in own:
        return name.lower()
    if name not in registered("outputs"):
        raise typer.BadParameter(f"{name!r} is not one of {', '.join([*own, *registered('outputs')])}")
    return name


ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model made by `kinsift train` or `new`.")]
Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Files, folders, archives or tables.")]
OutputFormat = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print the result.")]
VerdictOutput = Annotated[
    str, typer.Option("--format", parser=verdict_format, metavar="FORMAT", help="table, jsonl, csv, misp or stix.")
]
NewModel = Annotated[Path | None, typer.Option("--output", "-o", help="Write here and leave MODEL as it is.")]
Replace = Annotated[
    bool, typer.Option("--replace", help="Drop what has been enrolled or corrected in the model at --output.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and write nothing.")]
Collection = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The remembered samples. Default: MODEL.collection.db.")
]
CollectionToWrite = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Remember the samples here, for example in MODEL.collection.db.")
]
Ledger = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Take over the cluster ids that kinsift 0.1 kept here.")
]
Known = Annotated[list[Path] | None, typer.Option(help="More samples that the draft rules must not match.")]
Labels = Annotated[
    Path | None, typer.Option(help="A label file, or YARA rules. Without, folders or a column name the family.")
]
LabelsByOrder = Annotated[
    bool, typer.Option("--labels-by-order", help="Match the rows of --labels to the table's by their order.")
]
Seed = Annotated[int, typer.Option(min=0, help="The same input and seed give the same result.")]
Views = Annotated[str | None, typer.Option(help="For programs, any of code,imports,strings. Default: all.")]
FalseUnknownRate = Annotated[float, typer.Option(help="The share of known samples that may be called unknown.")]
Device = Annotated[str, typer.Option(help="Where networks train: auto, cpu or cuda.")]
Background = Annotated[
    list[Path] | None,
    typer.Option("--goodware", "--background", help="Samples of no family. What they hold counts for no family."),
]
Unlabelled = Annotated[list[Path] | None, typer.Option(help="Unlabelled samples, for the methods that need them.")]

Jobs = Annotated[int | None, typer.Option(min=1, help="Workers. Default: one per core.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Skip the extraction store.")]
Passwords = Annotated[
    list[str] | None,
    typer.Option("--password", help="An archive password to try besides 'infected'."),
]
BaseAddress = Annotated[str | None, typer.Option(help="Read raw memory dumps, loaded at this hex address.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on the Dask cluster with this scheduler.")]


def parse_views(views: str | None) -> tuple[str, ...] | None:
    return None if views is None else tuple(views.replace(",", " ").lower().split())


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    settings = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise SettingError(f"--option takes NAME=VALUE, not {pair!r}")
        try:
            settings[name.replace("-", "_")] = json.loads(value)
        except ValueError:
            settings[name.replace("-", "_")] = value
    return settings
