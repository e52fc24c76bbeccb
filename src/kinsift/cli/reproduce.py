"""`kinsift reproduce`."""

from __future__ import annotations

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say
from kinsift.cli.options import parse_settings
from kinsift.cli.reading import with_reading_options
from kinsift.errors import SettingError
from kinsift.inputs.options import ReadOptions


class Budget(StrEnum):
    full = "full"
    quick = "quick"


class Column(StrEnum):
    mc = "mc"
    ag = "ag"


@with_reading_options
def reproduce(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="mnist, cifar10, big2015, or any labelled input.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="For runs, tables and the page.")],
    data: Annotated[Path | None, typer.Option(help="The folder of a named data set. Default: the cache.")] = None,
    budget: Annotated[
        Budget, typer.Option(case_sensitive=False, help="quick is smaller than the paper.")
    ] = Budget.full,
    methods: Annotated[str | None, typer.Option(help="Such as ii,ii+mmf. Default: the paper's thirteen.")] = None,
    splits: Annotated[int, typer.Option(min=1, help="Choices of known classes.")] = 3,
    runs: Annotated[int, typer.Option(min=1, help="Runs on each split.")] = 10,
    known: Annotated[int | None, typer.Option(min=2, help="Known classes. Default: 6, or 2/3 of under 9.")] = None,
    largest: Annotated[int | None, typer.Option(min=3, help="Use only this many of the largest classes.")] = None,
    without: Annotated[list[str] | None, typer.Option(metavar="CLASS", help="A class to leave out.")] = None,
    beside: Annotated[Column | None, typer.Option(case_sensitive=False, help="Published figures to show.")] = None,
    matrices: Annotated[bool, typer.Option("--matrices", help="Take programs as call-graph matrices.")] = False,
    option: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Such as dropout=0.")] = None,
    labels: opt.Labels = None,
    seed: opt.Seed = 0,
    device: opt.Device = "auto",
    *,
    reading: ReadOptions,
) -> None:
    """Run the MMF paper's experiment, and write its tables and figures. Run it again to resume."""
    from kinsift.evaluation.paper import datasets
    from kinsift.evaluation.paper.experiment import Protocol, run_experiment
    from kinsift.evaluation.paper.published import METHODS
    from kinsift.evaluation.paper.report import write_report
    from kinsift.inputs.batches import read_training
    from kinsift.inputs.store import cache_folder

    protocol = Protocol(budget.value, known, seed, parse_settings(option))
    chosen = tuple(name.strip().lower() for name in methods.split(",")) if methods else METHODS
    name = str(inputs[0]).lower().replace("-", "") if len(inputs) == 1 else ""
    with progress_display() as progress:
        if matrices and name in datasets.NAMED:
            raise SettingError(f"--matrices takes programs, not {name}")
        if name in datasets.NAMED:
            dataset = datasets.NAMED[name](data or cache_folder() / name, progress)
        elif data:
            raise SettingError(f"--data goes with one of {', '.join(datasets.NAMED)}")
        else:
            batch, notes = read_training(inputs, reading, kind="program" if matrices else None, progress=progress)
            title = inputs[0].resolve().name
            if matrices:
                dataset = datasets.call_graph_matrices(title, batch.samples, batch.origins)
            else:
                dataset = datasets.labelled(title, batch.kind, batch.samples, batch.origins)
            for note in notes:
                say(note)
        dataset = dataset.narrowed(without or [], largest)
        if beside:
            dataset = replace(dataset, published=beside.upper(), comparable=False)
        say(f"{len(dataset.labels)} distinct samples of {len(set(dataset.labels))} classes, {budget} budget")
        results = run_experiment(
            dataset,
            output,
            protocol,
            chosen,
            splits,
            runs,
            device=device,
            jobs=reading.jobs,
            scheduler=reading.scheduler,
            progress=progress,
        )
        page = write_report(results, progress)
    table = results.table("auroc").rename(columns={"mean": "AUC"}).dropna(axis=1, how="all")
    print(table.reset_index().to_string(index=False, float_format="{:.4f}".format, na_rep=""))
    for note in results.caveats():
        say(note)
    say(f"Tables and figures: {page}")
