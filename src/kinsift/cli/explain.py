"""`kinsift explain`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinsift.cli import options as opt
from kinsift.cli.console import progress_display
from kinsift.cli.reading import with_reading_options
from kinsift.errors import SettingError
from kinsift.inputs.options import ReadOptions

if TYPE_CHECKING:
    from kinsift.analysis.explain.evidence import Explanation


@with_reading_options
def explain(
    model_path: opt.ModelPath,
    inputs: opt.Inputs,
    format: opt.OutputFormat = opt.Format.table,
    top: Annotated[int, typer.Option(min=1, help="Pieces of evidence of each kind.")] = 8,
    pick: Annotated[int | None, typer.Option(min=1, help="Only this many samples that sum up each family.")] = None,
    pictures: Annotated[Path | None, typer.Option(help="For images: a folder to draw the saliency maps in.")] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Show each verdict's nearest known samples and its evidence."""
    from kinsift.analysis.explain.explainer import Explainer, summing_up
    from kinsift.inputs.batches import read_batches
    from kinsift.model.model import Model
    from kinsift.outputs.explanations import with_pictures, write_explanations

    model = Model.load(model_path, in_place=True)
    if pictures and not model.input_kind.has_pictures:
        raise SettingError("--pictures is for models of images: `kinsift report` draws the others")
    reading = model.fitted_reading(reading)
    with progress_display() as progress:
        batches = read_batches(inputs, reading, kind=model.kind, progress=progress)
        found: Iterable[Explanation] = Explainer(model, top, progress=progress).explain(batches)
        if pick:
            found = summing_up(list(found), pick)
        write_explanations(with_pictures(found, pictures) if pictures else found, format)
