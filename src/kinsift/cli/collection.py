"""`kinsift similar`, `rescan`, `status` and `forget`: the commands on remembered samples."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import with_reading_options
from kinsift.cli.remembering import opened, opened_if_any, say_unsuited
from kinsift.inputs.options import ReadOptions

if TYPE_CHECKING:
    from kinsift._util.progress import Progress
    from kinsift.analysis.similar import Similar

RESCAN_COLUMNS = ("was", "was_family", "was_cluster", "verdict", "family", "score", "first_seen", "id")


@with_reading_options
def similar(
    model_path: opt.ModelPath,
    queries: Annotated[list[str], typer.Argument(metavar="INPUT_OR_HASH...", help="Files, or samples seen before.")],
    top: Annotated[int, typer.Option(min=1, max=10_000, help="How many to list for each.")] = 10,
    format: opt.OutputFormat = opt.Format.table,
    collection: opt.Collection = None,
    *,
    reading: ReadOptions,
) -> None:
    """List the nearest samples, among the model's and the collection's."""
    from kinsift.analysis.similar import Search, is_hash_or_name
    from kinsift.inputs.batches import read_batches
    from kinsift.model.model import Model
    from kinsift.outputs.collection import write_similar

    model = Model.load(model_path)
    search = Search(opened_if_any(model, model_path, collection), top)

    def answers(progress: Progress) -> Iterator[Similar]:
        for are_hashes, run in groupby(queries, is_hash_or_name):
            if are_hashes:
                yield from map(search.of_hash, run)
            else:
                paths, options = list(map(Path, run)), model.fitted_reading(reading)
                yield from search.of_batches(read_batches(paths, options, kind=model.kind, progress=progress))

    with progress_display() as progress:
        write_similar(answers(progress), format)
    say_unsuited(search.collection)


def rescan(
    model_path: opt.ModelPath,
    format: opt.VerdictOutput = "table",
    collection: opt.Collection = None,
    dry_run: opt.DryRun = False,
) -> None:
    """Judge the remembered samples again, and list those whose verdict has changed."""
    from kinsift.analysis.collection.exported_tags import ExportedTags
    from kinsift.analysis.rescan import Changed, rescan
    from kinsift.model.model import Model
    from kinsift.model.verdicts import VERDICT_FIELDS
    from kinsift.outputs.exports import write_verdicts

    def write(changed: list[Changed]) -> None:
        columns = list(dict.fromkeys([*VERDICT_FIELDS, *RESCAN_COLUMNS]))
        exported = ExportedTags(remembered.database, dry_run)
        write_verdicts((each.record() for each in changed), format, columns, RESCAN_COLUMNS, exported)

    remembered = opened(Model.load(model_path), model_path, collection)
    with progress_display() as progress:
        found = rescan(remembered, dry_run=dry_run, progress=progress, deliver=write)
    for note in found.notes:
        say(note)
    if dry_run:
        say("A dry run: nothing was written.")


def status(
    model_path: opt.ModelPath,
    days: Annotated[int, typer.Option(help="List the clusters that grew in so many days.")] = 7,
    format: opt.OutputFormat = opt.Format.table,
    collection: opt.Collection = None,
) -> None:
    """Show verdicts over time and growing clusters, and warn when a family drifts or unknowns surge."""
    from kinsift.analysis.status import status
    from kinsift.model.model import Model
    from kinsift.outputs.collection import write_status

    found = status(opened(Model.load(model_path), model_path, collection), days)
    write_status(found, format)
    for note in found.notes:
        say(note)
    for alert in found.warnings if format == "csv" else ():
        say(f"warning: {alert.message}")


def forget(
    model_path: opt.ModelPath,
    hashes: Annotated[list[str] | None, typer.Argument(metavar="[HASH]...", help="Hashes or names.")] = None,
    older_than: Annotated[float | None, typer.Option(metavar="DAYS", help="All not seen for so long.")] = None,
    collection: opt.Collection = None,
    dry_run: opt.DryRun = False,
) -> None:
    """Take samples out of the collection. The model stays as it is."""
    from kinsift.analysis.collection.forgetting import forget_chosen
    from kinsift.model.model import Model

    remembered = opened(Model.load(model_path, in_place=True), model_path, collection)
    gone = forget_chosen(remembered, hashes or (), older_than, dry_run=dry_run)
    counts = f"{gone.samples:,} samples" + f" and {gone.archives:,} archives" * bool(gone.archives)
    say(f"A dry run: {counts} would be forgotten." if dry_run else f"Forgot {counts}.")
    if gone.members:
        say(f"{gone.members:,} of their members stay, under their own names alone.")
