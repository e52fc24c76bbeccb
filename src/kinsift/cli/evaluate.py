"""`kinsift evaluate`."""

from __future__ import annotations

from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from kinsift._util.destinations import Output
from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import read_extra, with_reading_options
from kinsift.errors import SettingError
from kinsift.inputs.options import ReadOptions

if TYPE_CHECKING:
    from kinsift.evaluation.result import Evaluation

_SCORES = Output("a file of kinsift's evaluation scores", rb"method,split,id,date,family,unknown,")
_PLOT_MAKER = "plotted by kinsift evaluate"
_PLOT = Output("a plot by kinsift evaluate", rb"\x89PNG.{29}.{4}tEXtSoftware\0" + _PLOT_MAKER.encode())

# Narrow tables fit a terminal, where one wide one would not.
_TABLES = (
    ("auroc", "oscr"),
    ("auc_at_10_fpr", "fpr_at_95_tpr"),
    ("f1_known", "f1_unknown", "f1_overall"),
    ("known_rejected", "known_misnamed", "unknown_named"),
)


class SplitBy(StrEnum):
    auto = "auto"
    random = "random"
    time = "time"


class Period(StrEnum):
    month = "month"
    year = "year"


@with_reading_options
def evaluate(
    inputs: opt.Inputs,
    labels: opt.Labels = None,
    method: Annotated[
        list[str] | None, typer.Option(help="A method to rank. Repeat it, join names by commas, or say 'all'.")
    ] = None,
    splits: Annotated[int, typer.Option(min=1, help="How many times to hold families out.")] = 6,
    split_by: Annotated[SplitBy, typer.Option(help="auto is by time if most samples have dates.")] = SplitBy.auto,
    cut_date: Annotated[str | None, typer.Option(metavar="DATE", help="Train before it, and test from it on.")] = None,
    by: Annotated[Period | None, typer.Option(help="Give the figures for each test period, and their area.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="PNG", help="Draw the figures for each test period.")] = None,
    scores: Annotated[Path | None, typer.Option(metavar="CSV", help="Write each test sample's score.")] = None,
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
    from kinsift.inputs.batches import read_training
    from kinsift.kinship.weighing import weight_of
    from kinsift.model.recipe import Recipe
    from kinsift.openset.methods.registry import METHODS

    if by or plot:
        if split_by == SplitBy.random:
            raise SettingError("--by and --plot need a split by time, not a random one")
        split_by = SplitBy.time
    protocol = Protocol(splits, cast(Any, split_by.value), seed, false_unknown_rate, baselines, cut_date)
    _check_outputs(scores, plot, [*inputs, labels])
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
        batch, notes = read_training(inputs, reading, progress=progress, weigh=weight_of)
        for note in notes:
            say(note)
        if "all" in names:
            recipes = {name: recipe for name, recipe in recipes.items() if batch.kind in recipe.registered.inputs}
        neediest = max(recipes.values(), key=lambda recipe: recipe.registered.needs == "labelled-background")
        result = compare(
            batch,
            np.array([origin.family for origin in batch.origins]),
            recipes,
            protocol,
            extra=read_extra(batch.kind, neediest, background, unlabelled, reading, progress),
            device=device,
            progress=progress,
        )
    for warning in result.warnings:
        say(f"warning: {warning}")
    say(f"{result.description} Figures are means, with 95% intervals.")
    if scores:
        _write_scores(result, scores)
    if plot:
        _draw(result, by or Period.month, plot)
    if format == opt.Format.table or not by:
        _write_summary(result.summary, format)
    if by:
        _write_periods(result, by, format)


def _check_outputs(scores: Path | None, plot: Path | None, inputs: list[Path | None]) -> None:
    if scores:
        _SCORES.check(scores, inputs)
    if plot:
        import kinsift.evaluation.time_plot  # noqa: F401 - without matplotlib, say so before the work

        _PLOT.check(plot, inputs)
    if scores and plot and scores.resolve() == plot.resolve():
        raise SettingError("--scores and --plot must be different files")


def _write_scores(result: Evaluation, path: Path) -> None:
    from kinsift.outputs.records import write_records

    columns = [name for name in result.score_columns if name != "row"]
    rows = zip(*(result.score_columns[name].tolist() for name in columns), strict=True)
    records = (dict(zip(columns, row, strict=True)) for row in rows)
    with (
        _SCORES.replacing(path) as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
        redirect_stdout(file),
    ):
        write_records(records, "csv", columns)


def _draw(result: Evaluation, period: Any, path: Path) -> None:
    from kinsift.evaluation.time_plot import time_curves

    figure = time_curves(result.by_period(period))
    with _PLOT.replacing(path) as partial:
        figure.savefig(partial, format="png", metadata={"Software": _PLOT_MAKER})


def _write_periods(result: Evaluation, period: Any, format: opt.Format) -> None:
    """Each method's periods, then its area under their curve."""
    from kinsift.outputs.records import write_records

    periods, records = result.by_period(period), []
    for area in result.area_under_time(period):
        own = [record for record in periods if record["method"] == area["method"]]
        records += [*own, own[0] | area | {"period": "area", "samples": sum(record["samples"] for record in own)}]
    if format == opt.Format.table:
        print()
    write_records(records, format, list(records[0]))


def _write_summary(summary: list[dict[str, Any]], format: opt.Format) -> None:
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
