"""`kinsift upgrade`."""

from __future__ import annotations

import warnings

from kinsift._util import destinations
from kinsift.cli import options as opt
from kinsift.cli.console import say
from kinsift.errors import OutdatedModelWarning


def upgrade(model_path: opt.ModelPath, output: opt.NewModel = None) -> None:
    """Save an earlier release's model in today's format, so that it opens without delay."""
    from kinsift.model.file.container import locked
    from kinsift.model.model import Model

    target = output or model_path
    destinations.MODEL.check(target)
    with locked(target), warnings.catch_warnings(action="ignore", category=OutdatedModelWarning):
        model = Model.load(model_path)
        model.save(target)
    say(f"Wrote {target}, with {len(model.families)} families and {len(model.references)} samples")
