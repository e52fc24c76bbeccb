"""From the shared reading options to what the readers take."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kinsift.cli import options as opt
from kinsift.cli.console import say
from kinsift.errors import InputError, SettingError
from kinsift.inputs.options import ReadOptions

if TYPE_CHECKING:
    from kinsift._util.progress import Progress
    from kinsift.inputs.read import Condense
    from kinsift.model.model import ExtraData
    from kinsift.model.recipe import Recipe
    from kinsift.samples import Batch, Kind

FAILURES_SHOWN = 10


def read_options(
    jobs: opt.Jobs = None,
    no_cache: opt.NoCache = False,
    passwords: opt.Passwords = None,
    base_address: opt.BaseAddress = None,
    labels: Path | None = None,
    scheduler: opt.Scheduler = None,
) -> ReadOptions:
    try:
        base = None if base_address is None else int(base_address, 16)
    except ValueError:
        base = -1
    if base is not None and not 0 <= base < 1 << 63:
        raise SettingError(f"--base-address takes a hex address such as 0x400000, not {base_address!r}")
    return ReadOptions(jobs, not no_cache, labels, tuple(passwords or ()), base, scheduler=scheduler)


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the reading options in place of the command's last parameter, `reading`, and hand it the result."""
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "reading"]
    shared = [each for each in inspect.signature(read_options).parameters.values() if each.name != "labels"]

    @wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        chosen = {each.name: options.pop(each.name, each.default) for each in shared}
        command(*arguments, **options, reading=read_options(**chosen, labels=options.get("labels")))

    # Typer reads these. It evaluates the annotations in the command's module, which knows `opt` too.
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in [*own, *shared]}
    return run


def read_all(
    paths: list[Path], reading: ReadOptions, kind: Kind, progress: Progress, condense: Condense | None = None
) -> Batch:
    """Every sample under `paths` in one batch, labelled or not. Says what could not be read."""
    from kinsift.inputs import read

    batch = read.read_all(paths, reading, kind=kind, progress=progress, condense=condense)
    for failure in batch.failures[:FAILURES_SHOWN]:
        say(f"skipped {failure.origin.id}: {failure.reason}")
    if len(batch.failures) > FAILURES_SHOWN:
        say(f"skipped {len(batch.failures) - FAILURES_SHOWN} more")
    if not batch.origins:
        raise InputError(f"found no {kind} samples in {', '.join(map(str, paths))}")
    return batch


def read_extra(
    kind: Kind,
    recipe: Recipe,
    background: list[Path] | None,
    unlabelled: list[Path] | None,
    reading: ReadOptions,
    progress: Progress,
    condense: Condense | None = None,
) -> ExtraData:
    import numpy as np

    from kinsift.model.model import ExtraData

    reading, extra = replace(reading, labels=None), ExtraData()
    if background:
        batch = read_all(background, reading, kind, progress, condense)
        extra = ExtraData(batch.samples)
        labels = [origin.family for origin in batch.origins]
        if recipe.registered.needs == "labelled-background" and all(labels):
            extra = ExtraData(batch.samples, np.array(labels))
    return (
        replace(extra, unlabelled=read_all(unlabelled, reading, kind, progress, condense).samples)
        if unlabelled
        else extra
    )
