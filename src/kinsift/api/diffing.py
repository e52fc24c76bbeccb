"""`kinsift diff`, from Python."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from kinsift.inputs.options import Limits, ReadOptions
from kinsift.inputs.single_programs import read_single_programs
from kinsift.kinship.diffing.changes import Diff, compare
from kinsift.kinship.weighing import weight_of
from kinsift.programs.program import Program
from kinsift.samples import Origin

GivenProgram = str | os.PathLike[str] | Program


def diff(
    old: GivenProgram,
    new: GivenProgram,
    *,
    libraries: bool = False,
    cache: bool = True,
    passwords: Sequence[str] = (),
    base_address: int | None = None,
    limits: Mapping[str, float] | None = None,
) -> Diff:
    """Two programs, function by function. Each is a path, or a `Program` from `kinsift.extract`.

    With `libraries`, the functions, strings and imports of runtimes and libraries are listed too.
    """
    reading = reading_with(cache, passwords, base_address, limits)
    return compare(*given_programs({"old": old, "new": new}, reading), libraries=libraries)


def reading_with(
    cache: bool, passwords: Sequence[str], base_address: int | None, limits: Mapping[str, float] | None
) -> ReadOptions:
    tried = (passwords,) if isinstance(passwords, str) else tuple(passwords)
    return ReadOptions(cache=cache, passwords=tried, base_address=base_address, limits=Limits.of(limits))


def given_programs(given: Mapping[str, GivenProgram], reading: ReadOptions) -> list[tuple[Origin, Program]]:
    """A `Program` has its key as its id."""
    paths = [Path(each) for each in given.values() if not isinstance(each, Program)]
    read = iter(read_single_programs(paths, reading, weight_of) if paths else ())
    return [(Origin(id), each) if isinstance(each, Program) else next(read) for id, each in given.items()]
