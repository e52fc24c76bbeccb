"""The `kinsift` command."""

from __future__ import annotations

import gc
import logging
import os
import signal
import sys
import warnings
from typing import Annotated

import typer

from kinsift import __version__
from kinsift._util.importing import naming_extras
from kinsift.cli import (
    audit,
    classify,
    collection,
    demo,
    diff,
    discover,
    enroll,
    evaluate,
    explain,
    export,
    extract,
    family,
    functions,
    info,
    karton,
    methods,
    new,
    nodes,
    report,
    reproduce,
    serve,
    train,
    tune,
    upgrade,
    watch,
)
from kinsift.cli.console import say
from kinsift.errors import KinsiftError
from kinsift.outputs.text import printable

INTERNAL_ERROR = 1
USAGE_ERROR = 2
_log = logging.getLogger("kinsift")

# Plain help, because importing Rich would double the start-up time.
app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    train.train,
    new.new,
    classify.classify,
    explain.explain,
    discover.discover,
    report.report,
    family.family,
    diff.diff,
    functions.functions,
    collection.similar,
    collection.rescan,
    collection.status,
    collection.forget,
    enroll.enroll,
    enroll.remove,
    enroll.rename,
    enroll.merge,
    export.export,
    audit.audit,
    info.info,
    upgrade.upgrade,
    extract.extract,
    watch.watch,
    serve.serve,
    karton.karton,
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
    debug: Annotated[bool, typer.Option("--debug", help="Log each step, and show where an error arose.")] = False,
) -> None:
    """Name a program's malware family, or say "unknown". Samples are read, never run.

    "Unknown" means like no family in the model. It does not mean benign.
    """


def run() -> None:
    gc.set_threshold(100_000)  # imports, rows and records are many objects and next to no cycles
    _take_debug_flag()
    # Typer works out the options of every command that it holds, which would take as long as a short one.
    named = [each for each in app.registered_commands if [getattr(each.callback, "__name__", "")] == sys.argv[1:2]]
    app.registered_commands = named or app.registered_commands
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    # A name that the terminal's encoding lacks must not end the batch.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            with naming_extras():
                app()
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        _exit(128 + getattr(signal, "SIGPIPE", 13))
    except OSError as error:
        _log.debug("the error arose here", exc_info=True)
        place = f"{error.filename}: " if error.filename else ""
        say(f"error: {place}{error.strerror or error}")
        _exit(USAGE_ERROR)
    except (KinsiftError, ModuleNotFoundError, MemoryError) as error:
        _log.debug("the error arose here", exc_info=True)
        say(f"error: {' '.join(str(error).split()) or 'out of memory'}")
        _exit(USAGE_ERROR)
    except Exception as error:
        _log.debug("the error arose here", exc_info=True)
        say(f"internal error: {type(error).__name__}: {error}")
        say("This is a fault in kinsift. Run the command again with --debug, and report what it prints.")
        _exit(INTERNAL_ERROR)


def _take_debug_flag() -> None:
    """--debug may stand before or after the command's name."""
    options = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if "--debug" in options:
        sys.argv.remove("--debug")
        handler = logging.StreamHandler()
        handler.setFormatter(_InertFormatter("%(relativeCreated)6.0f ms %(name)s: %(message)s"))
        _log.addHandler(handler)
        _log.setLevel(logging.DEBUG)


class _InertFormatter(logging.Formatter):
    """Log lines quote the names of samples, which must stay text in a terminal."""

    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, super().format(record).split("\n")))


def _exit(status: int) -> None:
    # Python flushes stdout once more on the way out, and would report a closed pipe or full disk again.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
