"""`kinsift enroll`, `remove`, `rename` and `merge`: the commands that edit a model."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinsift._util import destinations
from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import read_all, with_reading_options
from kinsift.inputs.options import ReadOptions

if TYPE_CHECKING:
    from kinsift._util.progress import Progress
    from kinsift.model.enroll import Change
    from kinsift.model.model import Model

Families = Annotated[list[str], typer.Argument(metavar="FAMILY...", help="Families of the model.")]


@with_reading_options
def enroll(
    model_path: opt.ModelPath,
    inputs: opt.Inputs,
    family: Annotated[str, typer.Option(help="A new family, or one of the model's.")],
    output: opt.NewModel = None,
    dry_run: opt.DryRun = False,
    move: Annotated[bool, typer.Option("--move", help="Relabel samples that another family has.")] = False,
    initialisation: Annotated[str | None, typer.Option(help="For an odn model's new weights: odn or plain.")] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Add a family, or samples to one, without the training files."""
    from kinsift.model import enroll as edits

    if output:
        destinations.MODEL.check(output, inputs)

    def change(model: Model, progress: Progress) -> Change:
        batch = read_all(inputs, model.fitted_reading(reading), model.kind, progress)
        return edits.enroll(model, batch, family, move=move, initialisation=initialisation, progress=progress)

    _edit(model_path, output, dry_run, change)


def remove(
    model_path: opt.ModelPath, families: Families, output: opt.NewModel = None, dry_run: opt.DryRun = False
) -> None:
    """Take families out of a model."""
    from kinsift.model import enroll as edits

    _edit(model_path, output, dry_run, lambda model, progress: edits.remove(model, families, progress))


def rename(
    model_path: opt.ModelPath, old: str, new: str, output: opt.NewModel = None, dry_run: opt.DryRun = False
) -> None:
    """Give a family another name."""
    from kinsift.model import enroll as edits

    _edit(model_path, output, dry_run, lambda model, _: edits.rename(model, old, new))


def merge(
    model_path: opt.ModelPath,
    families: Families,
    into: Annotated[str, typer.Option(help="The merged family's name, new or not.")],
    output: opt.NewModel = None,
    dry_run: opt.DryRun = False,
) -> None:
    """Make several families one."""
    from kinsift.model import enroll as edits

    _edit(model_path, output, dry_run, lambda model, progress: edits.merge(model, families, into, progress))


def _edit(source: Path, output: Path | None, dry_run: bool, edit: Callable[[Model, Progress], Change]) -> None:
    from kinsift.model.file.container import locked
    from kinsift.model.model import Model

    if output:
        destinations.MODEL.check(output)
    target = output or source
    # The lock spans reading and writing, so a second writer starts from the first one's result.
    with nullcontext() if dry_run or not source.is_file() else locked(target), progress_display() as progress:
        change = edit(Model.load(source), progress)
        written = not dry_run and (output is not None or change.after is not change.before)
        if written:
            change.after.save(target)
    for line in change.lines():
        say(line)
    if written or dry_run:
        say(f"Wrote {target}" if written else "A dry run: nothing was written.")
