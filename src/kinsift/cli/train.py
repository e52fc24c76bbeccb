"""`kinsift train`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinsift._util import destinations
from kinsift._util.counting import counted
from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import read_extra, with_reading_options
from kinsift.inputs.options import ReadOptions

if TYPE_CHECKING:
    from kinsift.model.model import Model


@with_reading_options
def train(
    inputs: opt.Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to write the model.")],
    labels: opt.Labels = None,
    method: Annotated[str, typer.Option(help="One of `kinsift methods`.")] = "default",
    views: opt.Views = None,
    false_unknown_rate: opt.FalseUnknownRate = 0.05,
    max_unknown_named: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Name at most this share of unseen families' samples, whatever it rejects."),
    ] = None,
    seed: opt.Seed = 0,
    background: opt.Background = None,
    unlabelled: opt.Unlabelled = None,
    encoder: Annotated[str | None, typer.Option(help="In place of --method: an encoder, such as mlp.")] = None,
    loss: Annotated[str | None, typer.Option(help="In place of --method: a loss, such as triplet+mmf.")] = None,
    detector: Annotated[str | None, typer.Option(help="In place of --method: a detector, such as knn.")] = None,
    option: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A setting of the method.")] = None,
    rule: Annotated[str | None, typer.Option(help="Decide by the calibrated threshold or the published rule.")] = None,
    device: opt.Device = "auto",
    replace: opt.Replace = False,
    *,
    reading: ReadOptions,
) -> None:
    """Learn families from labelled samples: a folder per family, a table with a family column, or --labels."""
    from kinsift.analysis.retraining import Destination
    from kinsift.model import train as training
    from kinsift.model.outlook import cautions, outlook
    from kinsift.model.recipe import Recipe

    recipe = Recipe(
        method,
        encoder,
        loss,
        detector,
        opt.parse_settings(option),
        opt.parse_views(views),
        false_unknown_rate,
        rule,
        seed,
        max_unknown_named,
    )
    recipe.check()
    destinations.MODEL.check(output, [*inputs, *(background or ()), *(unlabelled or ()), labels])
    destination = Destination(output, inputs, replace)
    with progress_display() as progress:
        files = training.read_training_files(inputs, reading, recipe, progress)
        for note in files.notes:
            say(note)
        destination.check(files.batch, recipe)
        kind, families = files.batch.kind, files.labels.tolist()
        extra = read_extra(kind, recipe, background, unlabelled, reading, progress, training.condenser(recipe, kind))
        extra.warn_if_unused(recipe, kind)
        trained = training.train(
            files.batch, families, recipe, weights=files.weights, extra=extra, device=device, progress=progress
        )
        model, kept = destination.save(trained, progress)
        _say_what_was_left_out(trained, families)
        for note in kept:
            say(note)
        family_count, sample_count = counted(len(model.families), "family"), counted(len(model.references), "sample")
        say(f"Learned {family_count} from {sample_count}: {output}")
        expected = outlook(model, device, progress)
        for line in (expected.sentence(), *cautions(model, expected)):
            say(line)


def _say_what_was_left_out(model: Model, families: list[str | None]) -> None:
    from kinsift.model.own_code import own_code_notes

    if opaque := len(families) - len(model.references):
        say(f"{opaque} opaque samples (packed, or nearly without code) were left out; `kinsift extract` lists them.")
    if lost := sorted(set(map(str, families)) - set(model.families)):
        say(f"These families had opaque samples only, and are not in the model: {', '.join(lost)}.")
    for note in own_code_notes(model.featurizer, model.references):
        say(note)
