"""`kinsift evaluate`."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated, Any

import typer

from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import read_extra, with_reading_options
from kinsift.inputs.options import ReadOptions

# Three narrow tables fit a terminal, where one would not.
_TABLES = (
    ("auroc", "auc_at_10_fpr", "oscr"),
    ("f1_known", "f1_unknown", "f1_overall"),
    ("known_rejected", "known_misnamed", "unknown_named"),
)


class SplitBy(StrEnum):
    auto = "auto"
    random = "random"
    time = "time"


@with_reading_options
def evaluate(
    inputs: opt.Inputs,
    labels: opt.Labels = None,
    method: Annotated[
        list[str] | None, typer.Option(help="A method to rank. Repeat it, join names by commas, or say 'all'.")
    ] = None,
    splits: Annotated[int, typer.Option(min=1, help="How many times to hold families out.")] = 6,
    split_by: Annotated[SplitBy, typer.Option(help="auto is by time if most samples have dates.")] = SplitBy.auto,
    baselines: Annotated[bool, typer.Option(help="Also measure a nearest neighbour and a forest.")] = True,
    format: opt.OutputFormat = opt.Format.table,
    views: opt.Views = None,
    false_unknown_rate: opt.FalseUnknownRate = 0.05,
    seed: opt.Seed = 0,
    background: opt.Background = None,
    unlabelled: opt.Unlabelled = None,
    device: opt.Device = "auto",
    *,
    reading: ReadOptions,
) -> None:
    """Measure methods on your labelled samples, with whole families held out as unknown."""
    import numpy as np

    from kinsift.evaluation.comparison import Protocol, compare
    from kinsift.inputs.read import read_training
    from kinsift.model.recipe import Recipe
    from kinsift.openset.methods.registry import METHODS

    names = [name.strip() for names in method or ["default"] for name in names.split(",")]
    recipes = {
        name: Recipe(
            name,
            views=opt.parse_views(views) if name == "default" else None,
            false_unknown_rate=false_unknown_rate,
            seed=seed,
        )
        for name in (METHODS if "all" in names else names)
    }
    for recipe in recipes.values():
        recipe.check()
    with progress_display() as progress:
        batch, notes = read_training(inputs, reading, progress=progress)
        for note in notes:
            say(note)
        if "all" in names:
            recipes = {name: recipe for name, recipe in recipes.items() if batch.kind in recipe.registered.inputs}
        neediest = max(recipes.values(), key=lambda recipe: recipe.registered.needs == "labelled-background")
        result = compare(
            batch,
            np.array([origin.family for origin in batch.origins]),
            recipes,
            Protocol(splits, split_by, seed, false_unknown_rate, baselines),
            extra=read_extra(batch.kind, neediest, background, unlabelled, reading, progress),
            device=device,
            progress=progress,
        )
    for warning in result.warnings:
        say(f"warning: {warning}")
    say(f"{result.description} Figures are means, with 95% intervals.")
    _write(result.summary, format)


def _write(summary: list[dict[str, Any]], format: opt.Format) -> None:
    from kinsift.outputs.records import write_records

    if format != opt.Format.table:
        write_records(summary, format, list(summary[0]))
        return
    for names in _TABLES:
        if names != _TABLES[0]:
            print()
        rows = ({**record, **{name: _with_interval(record, name) for name in names}} for record in summary)
        write_records(rows, format, ("rank", "method", *names))


def _with_interval(record: dict[str, Any], name: str) -> str:
    return f"{record[name]:.3f} ({record[f'{name}_low']:.3f}-{record[f'{name}_high']:.3f})"
