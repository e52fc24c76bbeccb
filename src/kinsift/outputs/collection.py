"""What `similar` and `status` print."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import fields

from kinsift.analysis.similar import Match, Similar
from kinsift.analysis.status import Growth, Status
from kinsift.outputs.records import VERDICTS, write_records
from kinsift.outputs.text import printable

BAR_WIDTH = 20
_MATCH_COLUMNS = ("distance", "source", "verdict", "family", "cluster", "last_seen", "id")


def write_similar(answers: Iterable[Similar], format: str) -> None:
    if format != "table":
        columns = ("query", "rank", *(field.name for field in fields(Match)), "reason")
        write_records((record for answer in answers for record in answer.records()), format, columns)
        return
    for answer in answers:
        print(printable(f"{answer.query}: {answer.reason}" if answer.reason else answer.query))
        if answer.matches:
            write_records(map(vars, answer.matches), format, _MATCH_COLUMNS)
        print()


def write_status(status: Status, format: str) -> None:
    """JSON has all of it in one line, and CSV the verdicts over time."""
    if format == "jsonl":
        write_records([status.record()], format, ())
        return
    rows = [{"period": each.period} | dict.fromkeys(VERDICTS, 0) | each.counts for each in status.periods]
    if format == "csv":
        write_records(rows, format, ("period", *VERDICTS))
        return
    print(f"The collection holds {status.samples:,} samples. Their verdicts on arrival:\n")
    shown = [verdict for verdict in VERDICTS if any(verdict in each.counts for each in status.periods)]
    bars = [row | {"unknown share": _bar(each.unknown_share)} for row, each in zip(rows, status.periods, strict=True)]
    write_records(bars, format, ("period", *shown, "unknown share"))
    if status.growing:
        print(f"\nThe clusters that grew most in the last {status.days} days:\n")
        write_records(map(vars, status.growing), format, [field.name for field in fields(Growth)])
    print()
    for line in [f"warning: {alert.message}" for alert in status.warnings] or ["No sign of drift or of a surge."]:
        print(printable(line))


def _bar(share: float | None) -> str:
    return "" if share is None else f"{share:4.0%} {'#' * round(share * BAR_WIDTH)}"
