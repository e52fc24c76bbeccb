"""Reading a model, changing it, and writing it back or elsewhere."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from kinsift._util import destinations
from kinsift.cli.console import progress_display, say

if TYPE_CHECKING:
    from kinsift._util.progress import Progress
    from kinsift.model.enroll import Change
    from kinsift.model.model import Model


def edit_model(
    source: Path, output: Path | None, dry_run: bool, replace: bool, edit: Callable[[Model, Progress], Change]
) -> None:
    with opened_to_edit(source, output, replace, dry_run) as (model, save), progress_display() as progress:
        change = edit(model, progress)
        written = not dry_run and (output is not None or change.after is not change.before)
        if written:
            save(change.after)
    for line in change.lines():
        say(line)
    if written or dry_run:
        say(f"Wrote {output or source}" if written else "A dry run: nothing was written.")


@contextmanager
def opened_to_edit(
    source: Path, output: Path | None, replace: bool, dry_run: bool = False, *, whole: bool = False
) -> Iterator[tuple[Model, Callable[[Model], None]]]:
    """The model, and what saves its successor to `output` or else in its place. With `whole` it is no amendment."""
    from kinsift.model import saving
    from kinsift.model.file.container import check_unchanged, locked
    from kinsift.model.model import Model

    if output:
        destinations.MODEL.check(output)
    target = output or source

    def save(edited: Model) -> None:
        check_unchanged()
        if destinations.is_same_file(source, target):
            saving.check_same(source, stamp)  # `mv` and `cp` take no lock
            edited.save(target, whole=whole)
            return
        if not replace:
            saving.check_no_later_work(target, model, edited)
        saving.save_as_output(edited, target)

    # The lock spans reading and writing, so a second writer starts from the first one's result.
    with nullcontext() if dry_run or not source.is_file() else locked(target):
        stamp = saving.stamp_of(source)
        model = Model.load(source, in_place=sys.platform != "win32")  # Windows cannot replace a file that is mapped
        yield model, save
