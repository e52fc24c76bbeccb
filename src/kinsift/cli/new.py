"""`kinsift new`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from kinsift._util import destinations
from kinsift.cli import options as opt
from kinsift.cli.console import say
from kinsift.errors import SettingError


def new(
    path: Annotated[Path, typer.Argument(metavar="MODEL", help="Where to write the model.")],
    views: opt.Views = None,
    replace: Annotated[bool, typer.Option("--replace", help="Drop the model that is there.")] = False,
) -> None:
    """Make an empty model of programs, for a start without labels: discover clusters, and enrol them."""
    from kinsift.model.empty import empty_model
    from kinsift.model.file.container import locked
    from kinsift.model.saving import Work

    destinations.MODEL.check(path)
    model = empty_model(opt.parse_views(views))
    with locked(path):
        held = None if replace else Work.in_file(path)
        if held and (len(held.references) or not held.edits.is_empty):
            raise SettingError(f"{path} is a model already: choose another name, or give --replace")
        model.save(path)
    say(f"Wrote {path}, with no family. `kinsift discover` groups your samples, and `kinsift enroll` names a group.")
