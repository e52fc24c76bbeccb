"""`kinsift tune`."""

from __future__ import annotations

import dataclasses
import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinsift._util import destinations
from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import with_reading_options
from kinsift.errors import SettingError
from kinsift.inputs.options import ReadOptions

if TYPE_CHECKING:
    from kinsift.model.recipe import Recipe


@with_reading_options
def tune(
    inputs: opt.Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to write the model.")],
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="In all, earlier runs of this search too.")] = 300,
    labels: opt.Labels = None,
    encoder: Annotated[str | None, typer.Option(help="The network to evolve. Default: mlp, or cnn for images.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="The training that each candidate gets.")] = None,
    state: Annotated[Path | None, typer.Option(help="Where the search is kept. Default: MODEL.search.")] = None,
    false_unknown_rate: opt.FalseUnknownRate = 0.05,
    seed: opt.Seed = 0,
    device: opt.Device = "auto",
    replace: opt.Replace = False,
    *,
    reading: ReadOptions,
) -> None:
    """Evolve networks on left-out families, then train the best, or the default if that does better. Resumable."""
    import numpy as np

    from kinsift.analysis.retraining import Destination
    from kinsift.evaluation.tuning import search
    from kinsift.inputs.batches import read_training
    from kinsift.kinship.weighing import weight_of
    from kinsift.model.recipe import Recipe
    from kinsift.model.train import train

    Recipe(false_unknown_rate=false_unknown_rate).check()
    destinations.MODEL.check(output, [*inputs, labels])
    state = state or output.with_name(f"{output.name}.search")
    if state.resolve() == output.resolve():
        raise SettingError("--state and --output must be different files")
    with progress_display() as progress:
        batch, notes = read_training(inputs, reading, progress=progress, weigh=weight_of)
        for note in notes:
            say(note)
        families = np.array([origin.family for origin in batch.origins])
        found = search(
            batch,
            families,
            budget,
            encoder=encoder,
            state=state,
            steps=steps,
            seed=seed,
            device=device,
            progress=progress,
        )
        recipe = dataclasses.replace(found.recipe, false_unknown_rate=false_unknown_rate)
        model = train(batch, families, recipe, device=device, progress=progress)
        for note in Destination(output, inputs, replace).save(model, progress)[1]:
            say(note)
    say(f"The best of {found.tried} networks: {_train_arguments(found.evolved)}")
    say(f"On fresh splits its OSCR is {found.evolved_score:.3f}, and the default's is {found.default_score:.3f}.")
    say(f"Trained {'that network' if recipe.is_combination else 'the default'}: {output}")
    say(f"A larger --budget goes on from {state}.")


def _train_arguments(recipe: Recipe) -> str:
    words = ["--encoder", recipe.encoder, "--loss", recipe.loss, "--detector", recipe.detector]
    for name, value in recipe.options.items():
        words += ["--option", f"{name}={json.dumps(value)}"]
    return shlex.join(words)
