"""`kinsift family`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kinsift._util import destinations
from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import with_reading_options
from kinsift.cli.remembering import collection_files, opened
from kinsift.inputs.options import ReadOptions


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"


@with_reading_options
def family(
    model_path: opt.ModelPath,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Default: every family.")] = None,
    rules: Annotated[Path | None, typer.Option(metavar="FILE", help="Draft YARA rules, and write them here.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also draw the families on this page.")] = None,
    samples: Annotated[
        list[Path] | None,
        typer.Option(help="Where their files, or relatives' files, lie now."),
    ] = None,
    known: opt.Known = None,
    top: Annotated[int, typer.Option(min=1, help="How many functions, strings and families the table lists.")] = 8,
    format: Annotated[Format, typer.Option(case_sensitive=False, help="How to print the result.")] = Format.table,
    collection: opt.Collection = None,
    *,
    reading: ReadOptions,
) -> None:
    """Show a family's variants, the code that it alone holds, and the families that it shares code with."""
    from kinsift.analysis.family.portrait import portraits
    from kinsift.analysis.rules.files import FilesAtHand
    from kinsift.model.model import Model
    from kinsift.outputs.families import write_families
    from kinsift.outputs.records import write_records
    from kinsift.outputs.rule_files import check_rules_file, rules_text, write_rules_file

    of_collection = collection_files(model_path, collection)
    inputs = [model_path, *(samples or ()), *(known or ()), *of_collection]
    if rules:
        check_rules_file(rules, inputs)
    if output:
        destinations.REPORT.check(output, [*inputs, rules])
    model = Model.load(model_path, in_place=True)
    files = FilesAtHand(model.fitted_reading(reading), samples or (), known or ())
    remembered = opened(model, model_path, collection) if collection or of_collection[0].exists() else None
    with progress_display() as progress:
        found = portraits(model, names or (), files, remembered, with_rules=bool(rules), progress=progress)
    if format == "table":
        write_families(found, top)
    else:
        write_records((each.record() for each in found), format, ())
    if not found:
        say("The model has no families yet.")
    if rules:
        drafted = [each.rule for each in found if each.rule]
        notes = write_rules_file(rules, rules_text(drafted)) if drafted else []
        count = f"{len(drafted)} of {len(found)} families"
        for line in [*notes, f"Wrote {rules}, with rules for {count}" if drafted else f"{rules} was not written"]:
            say(line)
    if output:
        from kinsift.outputs.report.families import write_family_page

        write_family_page(found, output, model_path.name)
        say(f"Wrote {output}")
