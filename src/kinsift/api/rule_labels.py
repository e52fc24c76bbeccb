"""`--labels RULES.yar`, from Python."""

from __future__ import annotations

import os
import warnings
from pathlib import Path

from kinsift.errors import KinsiftWarning
from kinsift.inputs.batches import read_training
from kinsift.inputs.options import ReadOptions
from kinsift.kinship.weighing import weight_of
from kinsift.programs.program import Program


def labels_by_rules(
    path: str | os.PathLike[str], rules: str | os.PathLike[str], *, passwords: tuple[str, ...] = ()
) -> tuple[list[Program], list[str]]:
    """The programs under `path` that the YARA rules give one family, and those families: X and y for `fit`."""
    options = ReadOptions(labels=Path(rules), passwords=tuple(passwords))
    batch, notes = read_training([Path(path)], options, kind="program", weigh=weight_of)
    for note in notes:
        warnings.warn(note, KinsiftWarning, stacklevel=2)
    return batch.samples, [str(origin.family) for origin in batch.origins]
