"""`kinsift discover`."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinsift._util import destinations
from kinsift.cli import options as opt
from kinsift.cli.classify import say_counts
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import with_reading_options
from kinsift.inputs.options import ReadOptions

if TYPE_CHECKING:
    from kinsift.analysis.discover.ledger import Ledger


@with_reading_options
def discover(
    model_path: opt.ModelPath,
    inputs: opt.Inputs,
    format: opt.VerdictOutput = "table",
    rules: Annotated[Path | None, typer.Option(help="Also write the draft YARA rules to this file.")] = None,
    known: opt.Known = None,
    ledger: opt.Ledger = None,
    clustering: Annotated[str, typer.Option(help="default, or pcn for an ocn-pcn model.")] = "default",
    *,
    reading: ReadOptions,
) -> None:
    """Group the unknown samples into candidate families."""
    from kinsift._util.atomic import replacing
    from kinsift.analysis.discover.discovery import Discoverer
    from kinsift.analysis.discover.files import files_at_hand
    from kinsift.inputs.read import read_batches
    from kinsift.model.model import Model
    from kinsift.model.verdicts import VERDICT_FIELDS, judge
    from kinsift.outputs.clusters import rules_text, write_clusters
    from kinsift.outputs.exports import write_verdicts

    if rules:
        destinations.RULES.check(rules, [model_path, *inputs, *(known or ())])
    model = Model.load(model_path)
    discoverer = Discoverer(model, clustering)
    reading = model.fitted_reading(reading)
    files = files_at_hand(model, inputs, known or [], reading)
    with progress_display() as progress:
        for judged in judge(model, read_batches(inputs, reading, kind=model.kind, progress=progress)):
            discoverer.add(judged)
        found = discoverer.finish(ledger_of(model_path, ledger), files, progress)
    if format == "table":
        write_clusters(found)
    else:
        write_verdicts(found.records(), format, (*VERDICT_FIELDS, "cluster", "representative"))
    if rules:
        with replacing(rules) as partial:
            partial.write_text(rules_text(found.clusters), "ascii")
    say(f"{len(found.clusters)} clusters hold {sum(len(cluster.members) for cluster in found.clusters)} samples")
    say_counts(Counter(verdict.verdict for verdict in found.verdicts))


def ledger_of(model_path: Path, chosen: Path | None) -> AbstractContextManager[Ledger] | None:
    from kinsift.analysis.discover.ledger import kept_in

    if chosen is None and not os.access(model_path.resolve().parent, os.W_OK):
        say("The model's folder is read-only, so cluster ids may change when files are added: give --ledger.")
        return None
    return kept_in(chosen or model_path.with_name(f"{model_path.name}.clusters.json"))
