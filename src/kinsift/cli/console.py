"""Messages and progress. Both go to stderr, which keeps stdout for data."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kinsift.outputs.text import printable

if TYPE_CHECKING:
    from kinsift._util.progress import Progress

LOG_INTERVAL_SECONDS = 10


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Yield a callback for (task, done, total): a bar on a terminal, otherwise a line now and then. 0 is no total."""
    if not sys.stderr.isatty():
        yield _logger()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn()
    # Data printed to the same terminal has to pass through Rich to stay above the bar.
    with bars.Progress(
        *columns,
        bars.TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as display:
        bar = display.add_task("starting", total=None)
        yield lambda task, done, total: display.update(
            bar, description=printable(task), completed=done, total=total or None
        )


def _logger() -> Progress:
    last = time.monotonic()

    def log(task: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= LOG_INTERVAL_SECONDS:
            last = time.monotonic()
            say(f"{task}: {done} of {total}" if total else f"{task}: {done}")

    return log
