"""`kinsift.extract`: programs as the models see them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from kinsift.inputs.batches import Limits, ReadOptions, read_batches
from kinsift.programs.program import Program, UnreadableProgram
from kinsift.samples import Origin


def extract(
    *paths: str | os.PathLike[str],
    n_jobs: int | None = None,
    cache: bool = True,
    scheduler: str | None = None,
    passwords: Sequence[str] = (),
    limits: Mapping[str, float] | None = None,
) -> Iterator[tuple[Origin, Program | UnreadableProgram]]:
    """Each file and member under `paths`, with its program or, not raised, the reason why it has none."""
    tried = (passwords,) if isinstance(passwords, str) else tuple(passwords)
    options = ReadOptions(n_jobs, cache, passwords=tried, limits=Limits.of(limits), scheduler=scheduler)
    for batch in read_batches(list(map(Path, paths)), options, kind="program"):
        yield from zip(batch.origins, batch.samples, strict=True)
        yield from ((failure.origin, UnreadableProgram(failure.reason)) for failure in batch.failures)
