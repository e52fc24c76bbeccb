"""`kinsift export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from kinsift._util import destinations
from kinsift._util.counting import counted
from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say
from kinsift.cli.remembering import opened
from kinsift.errors import SettingError

TABLE_COLUMNS = ("verdict", "family", "cluster", "score", "first_seen", "id")


def export(
    model_path: opt.ModelPath,
    more_families: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="More families.")] = None,
    family: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A family to export. Default: all.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="The model to write.")] = None,
    format: Annotated[
        str | None,
        typer.Option(
            parser=opt.verdict_format, metavar="FORMAT", help="Print the collection instead, as classify would."
        ),
    ] = None,
    collection: opt.Collection = None,
    replace: opt.Replace = False,
) -> None:
    """Write a model of some families alone, with no path or file name. Or print the whole collection."""
    families = [*(family or ()), *(more_families or ())]
    if output and not (format or collection):
        _export_families(model_path, families, output, replace)
    elif format and not (output or families):
        _print_collection(model_path, collection, format)
    else:
        raise SettingError("give -o FILE to export families, or --format FORMAT to print the collection")


def _export_families(model_path: Path, families: list[str], output: Path, replace: bool) -> None:
    from kinsift.analysis.sharing import exported
    from kinsift.model import saving
    from kinsift.model.file.container import locked
    from kinsift.model.model import Model

    destinations.MODEL.check(output, [model_path])
    with progress_display() as progress:
        model = exported(Model.load(model_path), families, progress)
    with locked(output):
        if not replace:
            saving.check_no_later_work(output, model)
        saving.save_as_output(model, output)
    contents = f"{counted(len(model.families), 'family')} and {counted(len(model.references), 'sample')}"
    say(f"Wrote {output}, with {contents}")


def _print_collection(model_path: Path, chosen: Path | None, format: str) -> None:
    from kinsift.analysis.collection.exported_tags import ExportedTags
    from kinsift.model.model import Model
    from kinsift.model.verdicts import VERDICT_FIELDS
    from kinsift.outputs.exports import write_verdicts

    remembered = opened(Model.load(model_path), model_path, chosen)
    columns = (*VERDICT_FIELDS, "cluster", "first_seen", "last_seen")
    records = (sample.record() for sample in remembered.all_samples())
    write_verdicts(records, format, columns, TABLE_COLUMNS, ExportedTags(remembered.database))
