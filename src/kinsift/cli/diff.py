"""`kinsift diff`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from kinsift._util import destinations
from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import with_reading_options
from kinsift.cli.start import workers_ready
from kinsift.inputs.options import ReadOptions


@with_reading_options
def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="A program, or 'container!member'.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The program to compare it with.")],
    format: opt.OutputFormat = opt.Format.table,
    page: Annotated[Path | None, typer.Option(metavar="FILE", help="Also draw the two on this HTML page.")] = None,
    same: Annotated[bool, typer.Option("--same", help="Let the table list the functions that are the same.")] = False,
    libraries: Annotated[bool, typer.Option("--libraries", help="List runtimes' and libraries' code too.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Compare two programs: the own functions, strings and imports that changed, came or went."""
    if page:
        destinations.REPORT.check(page, [old, new])
    with workers_ready([old], reading), progress_display() as progress:
        from kinsift.inputs.single_programs import read_single_programs
        from kinsift.kinship.diffing.changes import compare
        from kinsift.kinship.weighing import weight_of
        from kinsift.outputs.diffs import summary_lines, write_diff

        programs = read_single_programs([old, new], reading, weight_of, progress)
        progress("pairing functions", 0, 0)
        found = compare(*programs, libraries=libraries)
    if page:
        from kinsift.outputs.report.diff_page import write_diff_page

        write_diff_page(found, page)
    write_diff(found, format, shows_same=same)
    for line in summary_lines(found) + [f"Wrote {page}"] * bool(page):
        say(line)
