"""The `kinsift` command."""

from __future__ import annotations

import gc
import os
import signal
import sys
import warnings
from typing import Annotated

import typer

from kinsift import __version__
from kinsift.cli import (
    audit,
    classify,
    demo,
    discover,
    enroll,
    evaluate,
    explain,
    extract,
    info,
    methods,
    nodes,
    report,
    reproduce,
    serve,
    train,
    tune,
)
from kinsift.cli.console import say

USAGE_ERROR = 2

# Plain help, because importing Rich would double the start-up time.
app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    train.train,
    classify.classify,
    explain.explain,
    discover.discover,
    report.report,
    enroll.enroll,
    enroll.remove,
    enroll.rename,
    enroll.merge,
    audit.audit,
    info.info,
    extract.extract,
    serve.serve,
    evaluate.evaluate,
    tune.tune,
    nodes.nodes,
    methods.methods,
    reproduce.reproduce,
    demo.demo,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"kinsift {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Name a program's malware family, or say "unknown". Samples are read, never run.

    "Unknown" means like no family in the model. It does not mean benign.
    """


def run() -> None:
    gc.set_threshold(100_000)  # imports, rows and records are many objects and next to no cycles
    # Typer works out the options of every command that it holds, which would take as long as a short one.
    named = [each for each in app.registered_commands if [getattr(each.callback, "__name__", "")] == sys.argv[1:2]]
    app.registered_commands = named or app.registered_commands
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    # A name that the terminal's encoding lacks must not end the batch.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app()
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        _exit(128 + getattr(signal, "SIGPIPE", 13))
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        say(f"error: {place}{error.strerror or error}")
        _exit(USAGE_ERROR)
    except (ValueError, ModuleNotFoundError, MemoryError) as error:
        say(f"error: {' '.join(str(error).split()) or 'out of memory'}")
        _exit(USAGE_ERROR)


def _exit(status: int) -> None:
    # Python flushes stdout once more on the way out, and would report a closed pipe or full disk again.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
