"""`kinsift discover`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from kinsift.cli import options as opt
from kinsift.cli.classify import say_counts
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import with_reading_options
from kinsift.cli.remembering import collection_files, opened_for_discovery, say_unsuited
from kinsift.inputs.options import ReadOptions


@with_reading_options
def discover(
    model_path: opt.ModelPath,
    inputs: opt.Inputs,
    format: opt.VerdictOutput = "table",
    rules: Annotated[Path | None, typer.Option(help="Also write the draft YARA rules to this file.")] = None,
    known: opt.Known = None,
    collection: opt.Collection = None,
    ledger: opt.Ledger = None,
    clustering: Annotated[str, typer.Option(help="default, or pcn for an ocn-pcn model.")] = "default",
    *,
    reading: ReadOptions,
) -> None:
    """Group the unknown samples, and those of earlier runs, into candidate families."""
    from kinsift.analysis.collection.exported_tags import ExportedTags
    from kinsift.analysis.discover.discovery import Discoverer
    from kinsift.analysis.rules.files import FilesAtHand
    from kinsift.inputs.batches import read_batches
    from kinsift.model.model import Model
    from kinsift.model.verdicts import VERDICT_FIELDS, judge
    from kinsift.outputs.clusters import write_clusters
    from kinsift.outputs.exports import write_verdicts
    from kinsift.outputs.rule_files import check_rules_file, rules_text, write_rules_file

    if rules:
        check_rules_file(
            rules, [model_path, *inputs, *(known or ()), *collection_files(model_path, collection, ledger)]
        )
    model = Model.load(model_path)
    reading = model.fitted_reading(reading)
    files = FilesAtHand(reading, inputs, known or ())
    discoverer = Discoverer(model, clustering, opened_for_discovery(model_path, collection, ledger))
    with progress_display() as progress:
        for judged in judge(model, read_batches(inputs, reading, kind=model.kind, progress=progress)):
            discoverer.add(judged)
        found = discoverer.finish(files, progress)
    if format == "table":
        write_clusters(found)
    else:
        exported = ExportedTags(discoverer.collection.database)
        write_verdicts(found.records(), format, (*VERDICT_FIELDS, "cluster", "representative"), exported=exported)
    if rules:
        for note in write_rules_file(rules, rules_text(each.rule for each in found.clusters if each.rule)):
            say(note)
        for cluster in found.clusters if format != "table" else ():
            if cluster.no_rule:
                say(f"{cluster.id} has no rule: {cluster.no_rule}")
    say_unsuited(discoverer.collection)
    held, earlier = sum(len(each.members) for each in found.clusters), sum(each.earlier for each in found.clusters)
    say(f"{len(found.clusters)} clusters hold {held} samples" + f", and {earlier} seen earlier" * bool(earlier))
    say_counts(Counter(verdict.verdict for verdict in found.verdicts))
