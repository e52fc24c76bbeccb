"""`kinsift classify`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say
from kinsift.cli.reading import with_reading_options
from kinsift.cli.remembering import classify_remembering
from kinsift.inputs.options import ReadOptions

if TYPE_CHECKING:
    from kinsift.model.verdicts import Verdict

TABLE_COLUMNS = ("verdict", "family", "nearest", "score", "id", "reason")


@with_reading_options
def classify(
    model_path: opt.ModelPath,
    inputs: opt.Inputs,
    format: opt.VerdictOutput = "table",
    collection: opt.CollectionToWrite = None,
    *,
    reading: ReadOptions,
) -> None:
    """Name each sample's family, or say "unknown" (which does not mean benign)."""
    from kinsift.model import verdicts
    from kinsift.model.classify import classify_paths
    from kinsift.model.model import Model
    from kinsift.outputs.exports import write_verdicts

    model = Model.load(model_path, in_place=not reading.scheduler)  # a cluster gets a copy
    counts: Counter[str] = Counter()
    with progress_display() as progress:
        if collection:
            found, exported = classify_remembering(model, model_path, collection, inputs, reading, progress)
        else:
            found, exported = classify_paths(model, inputs, reading, progress), None
        write_verdicts(_counted(found, counts), format, verdicts.VERDICT_FIELDS, TABLE_COLUMNS, exported)
    say_counts(counts)


def _counted(found: Iterable[Verdict], counts: Counter[str]) -> Iterator[dict[str, Any]]:
    for verdict in found:
        counts[verdict.verdict] += 1
        yield verdict.record()


def say_counts(counts: Counter[str]) -> None:
    from kinsift.model.verdicts import NOT_BENIGN

    say(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()) or "no samples were found")
    if counts["unknown"]:
        say(NOT_BENIGN)
