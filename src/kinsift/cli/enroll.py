"""`kinsift enroll`, `remove`, `rename` and `merge`: the commands that edit a model."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinsift._util import destinations
from kinsift.cli import options as opt
from kinsift.cli.console import say
from kinsift.cli.editing import edit_model
from kinsift.cli.reading import read_all, with_reading_options
from kinsift.cli.remembering import opened, opened_if_any
from kinsift.errors import SettingError
from kinsift.inputs.options import ReadOptions

if TYPE_CHECKING:
    from kinsift._util.progress import Progress
    from kinsift.model.enroll import Change
    from kinsift.model.model import Model

Families = Annotated[list[str], typer.Argument(metavar="FAMILY...", help="Families of the model.")]


@with_reading_options
def enroll(
    model_path: opt.ModelPath,
    inputs: Annotated[
        list[Path] | None, typer.Argument(metavar="[INPUT_OR_HASH]...", help="Files, or remembered samples.")
    ] = None,
    family: Annotated[str | None, typer.Option(help="A new family, or one of the model's.")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ID", help="Enrol this cluster of the collection.")] = None,
    goodware: Annotated[list[Path] | None, typer.Option(help="Add these as samples of no family.")] = None,
    other: Annotated[
        Path | None, typer.Option("--from", metavar="MODEL", help="Take in this model's families.")
    ] = None,
    collection: opt.Collection = None,
    output: opt.NewModel = None,
    dry_run: opt.DryRun = False,
    replace: opt.Replace = False,
    move: Annotated[bool, typer.Option("--move", help="Relabel samples that another family has.")] = False,
    initialisation: Annotated[str | None, typer.Option(help="For an odn model's new weights: odn or plain.")] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Add a family, samples to one, goodware or another model's families, without the training files."""
    from kinsift.analysis.discover import naming
    from kinsift.analysis.sharing import imported
    from kinsift.kinship.weighing import weight_of
    from kinsift.model import enroll as edits
    from kinsift.model.model import Model

    if sum(map(bool, (inputs, cluster, goodware, other))) != 1 or bool(goodware or other) == (family is not None):
        raise SettingError(
            "give samples and --family NAME, or --cluster ID and --family NAME, or --goodware DIR, or --from MODEL"
        )
    if initialisation and not inputs:
        raise SettingError("--initialisation applies only to samples that are given as files")
    if output:
        destinations.MODEL.check(output, [*(inputs or goodware or ()), other])
    hashes = [str(path) for path in inputs or () if naming.is_hash(str(path))]
    files = [path for path in inputs or goodware or () if str(path) not in hashes]

    def change(model: Model, progress: Progress) -> Change:
        if other:
            return imported(model, Model.load(other), move=move, progress=progress)
        if cluster:
            remembered = opened(model, model_path, collection)
            return naming.enroll_cluster(remembered, cluster, family, move=move, progress=progress)
        found = naming.references_by_hash(opened_if_any(model, model_path, collection), hashes) if hashes else None
        if found and not files:
            return edits.enroll_references(model, found, family, move=move, progress=progress)
        weigh = None if goodware else weight_of
        batch = read_all(files, model.fitted_reading(reading), model.kind, progress, model.featurizer.condense, weigh)
        if goodware:
            return edits.add_goodware(model, batch, progress)
        return edits.enroll(
            model, batch, family, also=found, move=move, initialisation=initialisation, progress=progress
        )

    edit_model(model_path, output, dry_run, replace, change)
    if (cluster or hashes) and not dry_run:
        say("`kinsift rescan` gives the remembered samples their new verdicts.")


def remove(
    model_path: opt.ModelPath,
    families: Annotated[list[str] | None, typer.Argument(metavar="[FAMILY]...", help="Families of the model.")] = None,
    sample: Annotated[list[str] | None, typer.Option(metavar="HASH_OR_ID", help="Take out only this sample.")] = None,
    output: opt.NewModel = None,
    dry_run: opt.DryRun = False,
    replace: opt.Replace = False,
) -> None:
    """Take families, or single samples, out of a model."""
    from kinsift.model import enroll as edits

    if bool(families) == bool(sample):
        raise SettingError("give either families or --sample HASH_OR_ID")

    def change(model: Model, progress: Progress) -> Change:
        return (
            edits.remove_samples(model, sample, progress) if sample else edits.remove(model, families or (), progress)
        )

    edit_model(model_path, output, dry_run, replace, change)


def rename(
    model_path: opt.ModelPath,
    old: str,
    new: str,
    output: opt.NewModel = None,
    dry_run: opt.DryRun = False,
    replace: opt.Replace = False,
) -> None:
    """Give a family another name."""
    from kinsift.model import enroll as edits

    edit_model(model_path, output, dry_run, replace, lambda model, _: edits.rename(model, old, new))


def merge(
    model_path: opt.ModelPath,
    families: Families,
    into: Annotated[str, typer.Option(help="The merged family's name, new or not.")],
    output: opt.NewModel = None,
    dry_run: opt.DryRun = False,
    replace: opt.Replace = False,
) -> None:
    """Make several families one."""
    from kinsift.model import enroll as edits

    edit_model(
        model_path, output, dry_run, replace, lambda model, progress: edits.merge(model, families, into, progress)
    )
