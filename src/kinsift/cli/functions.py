"""`kinsift functions`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import with_reading_options
from kinsift.cli.start import workers_ready
from kinsift.errors import SettingError
from kinsift.inputs.options import ReadOptions

_SCRIPTS = Path(__file__).parents[1] / "integrations" / "disassemblers"


class Disassembler(StrEnum):
    ghidra = "ghidra"
    ida = "ida"


@with_reading_options
def functions(
    program: Annotated[Path | None, typer.Argument(metavar="PROGRAM", help="A program, or 'container!member'.")] = None,
    model_path: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="Give each function's counterpart in this model.")
    ] = None,
    format: opt.OutputFormat = opt.Format.table,
    script: Annotated[
        Disassembler | None, typer.Option(case_sensitive=False, help="Only print the script that imports the labels.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Label each function for a disassembler: whose it is, and its counterpart in the nearest family."""
    if bool(script) == bool(program):
        raise SettingError("give either a PROGRAM to label, or --script to print an import script")
    if script:
        print((_SCRIPTS / f"kinsift_{script}.py").read_text("utf-8"), end="")
    elif program:
        _label(program, model_path, format, reading)


def _label(program: Path, model_path: Path | None, format: str, reading: ReadOptions) -> None:
    with workers_ready([program], reading), progress_display() as progress:
        from kinsift.analysis.explain.function_labels import check_takes_programs, label_functions
        from kinsift.inputs.single_programs import read_single_programs
        from kinsift.kinship.weighing import weight_of
        from kinsift.model.model import Model
        from kinsift.outputs.function_labels import summary_lines, write_labels

        model = Model.load(model_path, in_place=True) if model_path else None
        if model:
            check_takes_programs(model)
        (read,) = read_single_programs([program], reading, weight_of, progress)
        labels = label_functions(*read, model, reading)
    write_labels(labels, format)
    for line in summary_lines(labels):
        say(line)
