"""`kinsift upgrade`."""

from __future__ import annotations

import warnings

from kinsift._util.counting import counted
from kinsift.cli import options as opt
from kinsift.cli.console import say
from kinsift.cli.editing import opened_to_edit
from kinsift.errors import OutdatedModelWarning


def upgrade(model_path: opt.ModelPath, output: opt.NewModel = None, replace: opt.Replace = False) -> None:
    """Save an earlier release's model in today's format, so that it opens without delay."""
    with (
        warnings.catch_warnings(action="ignore", category=OutdatedModelWarning),
        opened_to_edit(model_path, output, replace, whole=True) as (model, save),
    ):
        save(model)
    families, samples = counted(len(model.families), "family"), counted(len(model.references), "sample")
    say(f"Wrote {output or model_path}, with {families} and {samples}")
