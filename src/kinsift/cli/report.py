"""`kinsift report`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from kinsift._util import destinations
from kinsift.cli import options as opt
from kinsift.cli.classify import say_counts
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import with_reading_options
from kinsift.cli.remembering import collection_files, opened_for_discovery
from kinsift.inputs.options import ReadOptions


@with_reading_options
def report(
    model_path: opt.ModelPath,
    inputs: opt.Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path("kinsift-report.html"),
    known: opt.Known = None,
    collection: opt.Collection = None,
    ledger: opt.Ledger = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write one self-contained HTML page on a batch: verdicts, map, clusters and evidence."""
    from kinsift.analysis.review import review
    from kinsift.analysis.rules.files import FilesAtHand
    from kinsift.inputs.batches import read_batches
    from kinsift.model.model import Model
    from kinsift.outputs.report.page import write_report

    destinations.REPORT.check(
        output, [model_path, *inputs, *(known or ()), *collection_files(model_path, collection, ledger)]
    )
    model = Model.load(model_path)
    reading = model.fitted_reading(reading)
    files = FilesAtHand(reading, inputs, known or ())
    database = opened_for_discovery(model_path, collection, ledger)
    with progress_display() as progress:
        batches = read_batches(inputs, reading, kind=model.kind, progress=progress)
        reviewed = review(model, batches, database, files, progress)
    write_report(reviewed, output, model_path)
    say_counts(Counter(verdict.verdict for verdict in reviewed.discovery.verdicts))
    say(f"Wrote {output}")
