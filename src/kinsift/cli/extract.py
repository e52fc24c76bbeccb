"""`kinsift extract`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from kinsift.cli import options as opt
from kinsift.cli.console import progress_display
from kinsift.cli.reading import with_reading_options
from kinsift.inputs.options import ReadOptions

if TYPE_CHECKING:
    from kinsift.inputs.file_reader import Piece


@with_reading_options
def extract(
    inputs: opt.Inputs,
    format: opt.OutputFormat = opt.Format.table,
    *,
    reading: ReadOptions,
) -> None:
    """Show what is read from programs: counts, or with --format jsonl every function, call, import and string."""
    from kinsift.inputs.batches import read_pieces, run_on_cluster
    from kinsift.outputs.programs import COLUMNS, TABLE_COLUMNS
    from kinsift.outputs.records import write_records

    with progress_display() as progress:
        describe = partial(_records, whole=format == "jsonl")
        if reading.scheduler:
            records = run_on_cluster(describe, inputs, reading, "program", progress)
        else:
            records = describe(read_pieces(inputs, reading, "program", progress))
        write_records(records, format, COLUMNS, TABLE_COLUMNS)


def _records(pieces: Iterable[Piece], whole: bool) -> Iterator[dict[str, Any]]:
    from kinsift.outputs.programs import program_records

    return program_records((piece.batch for piece in pieces), whole=whole)
