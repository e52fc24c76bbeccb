"""`kinsift nodes`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import read_all, read_options

COLUMNS = ("id", "label", "verdict", "family", "nearest", "score", "p_value")


def nodes(
    table: Annotated[Path, typer.Argument(help="A row for each node: id, family (blank for most) and features.")],
    edges: Annotated[Path, typer.Argument(help="A line for each edge: the ids of its source and target.")],
    labels: opt.Labels = None,
    encoder: Annotated[str, typer.Option(help="gcn, graphsage or jknet.")] = "gcn",
    loss: Annotated[str | None, typer.Option(help="A loss, such as ce+mmf.")] = None,
    detector: Annotated[str | None, typer.Option(help="A detector, such as knn.")] = None,
    option: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A setting of the network.")] = None,
    false_unknown_rate: opt.FalseUnknownRate = 0.05,
    seed: opt.Seed = 0,
    device: opt.Device = "auto",
    format: opt.OutputFormat = opt.Format.table,
) -> None:
    """From a few labelled nodes of one graph, name the family of every node, or say "unknown"."""
    from kinsift.api.nodes import NodeClassifier, table_features
    from kinsift.inputs.formats.node_edges import read_node_edges
    from kinsift.inputs.labels.families import common_spellings, is_unlabelled
    from kinsift.outputs.records import write_records

    settings = {"options": opt.parse_settings(option), "false_unknown_rate": false_unknown_rate}
    classifier = NodeClassifier(encoder, loss=loss, detector=detector, device=device, random_state=seed)
    with progress_display() as progress:
        batch = read_all([table], read_options(1, True, None, None, labels), "table", progress)
        ids = [origin.id for origin in batch.origins]
        spellings = common_spellings(o.family for o in batch.origins if o.family and not is_unlabelled(o.family))
        given = [spellings.get(origin.family or "") for origin in batch.origins]
        graph = read_node_edges(edges, ids), table_features(batch.samples)
        found = classifier.set_params(**settings).fit(graph, given, progress).recognize(graph)
    say(f"Learned {len(classifier.classes_)} families from {sum(map(bool, given))} of {len(ids)} nodes.")
    known, p_values = found.novelty <= classifier.threshold_, classifier.model_.calibration.p_values(found.novelty)
    answers = zip(ids, given, known, found.nearest.tolist(), found.novelty.tolist(), p_values.tolist(), strict=True)
    rows = (
        (name, label, "known" if named else "unknown", nearest if named else None, nearest, score, p_value)
        for name, label, named, nearest, score, p_value in answers
    )
    write_records((dict(zip(COLUMNS, row, strict=True)) for row in rows), format, COLUMNS)
