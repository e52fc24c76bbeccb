"""`kinsift watch`."""

from __future__ import annotations

import io
import signal
import sys
import threading
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from kinsift.cli import options as opt
from kinsift.cli.console import say
from kinsift.cli.reading import with_reading_options
from kinsift.cli.remembering import opened_for_discovery
from kinsift.errors import SettingError
from kinsift.inputs.options import ReadOptions

TABLE_COLUMNS = ("verdict", "family", "cluster", "score", "id", "reason")


@with_reading_options
def watch(
    model_path: opt.ModelPath,
    folder: Annotated[Path, typer.Argument(help="Where files arrive. Its subfolders count too.")],
    format: opt.OutputFormat = opt.Format.table,
    collection: opt.Collection = None,
    settle: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long a file must stay the same.")] = 2,
    once: Annotated[bool, typer.Option("--once", help="Judge what is new, and end.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Judge and remember each file that arrives in a folder, once, also across restarts."""
    from kinsift.analysis import watching
    from kinsift.analysis.service import Service

    if reading.scheduler:
        raise SettingError("watch reads the files itself, so it takes no --scheduler")
    database = opened_for_discovery(model_path, collection)
    if database.path is None:
        raise SettingError("watch must remember what it has judged: give --collection FILE")
    stop = threading.Event()
    with closing(Service(model_path, reading, database)) as service:
        watcher = watching.Watcher(service, folder, settle)
        if not once:
            for name in (signal.SIGINT, signal.SIGTERM):
                signal.signal(name, _stopping(stop))
            say(f"Watching {folder}")
        watching.watch(watcher, _Printer(format), stop, once=once)


def _stopping(stop: threading.Event) -> Any:
    """The first signal lets the files at hand be finished, and a second one does not."""

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        threading.Thread(target=stop.set).start()  # the interrupted code may hold the event's lock

    return handle


class _Printer:
    """Prints each batch in one write, and the header only with the first."""

    def __init__(self, format: str) -> None:
        self._format, self._has_header = format, False

    def __call__(self, records: list[dict[str, Any]]) -> None:
        from kinsift.model.verdicts import VERDICT_FIELDS
        from kinsift.outputs.records import write_records

        with redirect_stdout(io.StringIO()) as printed:
            write_records(records, self._format, (*VERDICT_FIELDS, "cluster"), TABLE_COLUMNS)
        text = printed.getvalue()
        sys.stdout.write(text.partition("\n")[2] if self._has_header else text)
        sys.stdout.flush()
        self._has_header = self._format != "jsonl"
