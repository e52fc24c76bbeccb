"""From the shared reading options to what the readers take."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kinsift.cli import options as opt
from kinsift.cli.console import say
from kinsift.cli.start import workers_ready
from kinsift.errors import InputError, SettingError
from kinsift.inputs.options import MIB, Limits, ReadOptions

if TYPE_CHECKING:
    from kinsift._util.progress import Progress
    from kinsift.inputs.batches import Condense
    from kinsift.inputs.companions import Weigh
    from kinsift.model.model import ExtraData
    from kinsift.model.recipe import Recipe
    from kinsift.samples import Batch, Kind

FAILURES_SHOWN = 10
_LEARNING_COMMANDS = ("train", "enroll", "evaluate", "tune")
DEEPEST = 64  # each level takes a dozen frames of Python's stack


def _limit(help: str, least: int = 1, most: int | None = None) -> Any:
    return typer.Option(min=least, max=most, help=help, rich_help_panel="Limits", metavar="N")


def read_options(
    jobs: opt.Jobs = None,
    no_cache: opt.NoCache = False,
    passwords: opt.Passwords = None,
    base_address: opt.BaseAddress = None,
    labels: Path | None = None,
    scheduler: opt.Scheduler = None,
    labels_by_order: opt.LabelsByOrder = False,
    learn_droppers: Annotated[
        bool, typer.Option("--learn-droppers", help="The labels name droppers and loaders, and not their payloads.")
    ] = False,
    max_file_size: Annotated[int, _limit("Of a program or member, in MiB.")] = Limits.file_bytes // MIB,
    max_unpacked_size: Annotated[int, _limit("Of all that one file holds, in MiB.")] = Limits.unpacked_bytes // MIB,
    max_expansion: Annotated[int, _limit("Bytes unpacked for each byte of a file.")] = Limits.expansion,
    max_members: Annotated[int, _limit("Of one file, at all depths.")] = Limits.members,
    max_nesting: Annotated[int, _limit("Archives and wrappers within one another.", 0, DEEPEST)] = Limits.nesting,
    max_seconds: Annotated[int, _limit("For one program or member.")] = int(Limits.seconds),
    max_memory: Annotated[int, _limit("Of one worker, in MiB.")] = Limits.memory_bytes // MIB,
) -> ReadOptions:
    try:
        base = None if base_address is None else int(base_address, 16)
    except ValueError:
        base = -1
    if base is not None and not 0 <= base < 1 << 63:
        raise SettingError(f"--base-address takes a hex address such as 0x400000, not {base_address!r}")
    limits = Limits(
        file_bytes=max_file_size * MIB,
        unpacked_bytes=max_unpacked_size * MIB,
        expansion=max_expansion,
        members=max_members,
        nesting=max_nesting,
        seconds=max_seconds,
        memory_bytes=max_memory * MIB,
    )
    tried = tuple(passwords or ())
    return ReadOptions(
        jobs,
        not no_cache,
        labels,
        tried,
        base,
        limits,
        scheduler=scheduler,
        labels_by_order=labels_by_order,
        learns_droppers=learn_droppers,
    )


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the reading options in place of the command's last parameter, `reading`, and hand it the result."""
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "reading"]
    offered = inspect.signature(read_options, eval_str=True).parameters.values()
    takes_labels = any(each.name == "labels" for each in own)
    left_out = ("labels",) if takes_labels else ("labels", "labels_by_order")
    shared = [each for each in offered if each.name not in left_out]
    shared = [each for each in shared if each.name != "learn_droppers" or command.__name__ in _LEARNING_COMMANDS]

    @wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        chosen = {each.name: options.pop(each.name, each.default) for each in shared}
        reading = read_options(**chosen, labels=options.get("labels"))
        with workers_ready(options.get("inputs") or (), reading):
            command(*arguments, **options, reading=reading)

    # Typer reads these.
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in [*own, *shared]}
    return run


def read_all(
    paths: list[Path],
    reading: ReadOptions,
    kind: Kind,
    progress: Progress,
    condense: Condense | None = None,
    weigh: Weigh | None = None,
) -> Batch:
    """Every sample under `paths` in one batch, labelled or not. Says what could not be read."""
    from kinsift.inputs import batches
    from kinsift.inputs.companions import cautions

    batch = batches.read_all(paths, reading, kind=kind, progress=progress, condense=condense, weigh=weigh)
    for failure in batch.failures[:FAILURES_SHOWN]:
        say(f"skipped {failure.origin.id}: {failure.reason}")
    if len(batch.failures) > FAILURES_SHOWN:
        say(f"skipped {len(batch.failures) - FAILURES_SHOWN} more")
    for caution in cautions(batch.origins):
        say(caution)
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
