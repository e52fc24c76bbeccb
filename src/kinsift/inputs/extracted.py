"""What a run keeps of a program: the whole of it, or only what its model needs."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from kinsift.programs.program import Program

_LARGEST_STUB = 8  # instructions


@runtime_checkable
class Condenser(Protocol):
    """Shrinks a program. It travels to the workers, and the store keeps its results."""

    def __call__(self, program: Program, /) -> Any:
        """A named tuple of arrays and of values that JSON can hold."""

    def restored(self, fields: dict[str, Any]) -> Any:
        """The result that had these fields."""

    def fingerprint(self) -> str:
        """Hex digits that differ whenever the same program could give another result."""


class Summary(NamedTuple):
    """What a file's line and its traits take from its program."""

    format: str
    packer: str | None
    sample_sha256: str | None
    is_opaque: bool
    offered: int  # exported functions that are more than stubs


class Extracted(NamedTuple):
    sample: Any
    summary: Summary

    @classmethod
    def of(cls, program: Program, condenser: Condenser | None = None) -> Extracted:
        offered = int(np.count_nonzero(program.full_sizes[program.exported] > _LARGEST_STUB))
        summary = Summary(program.format, program.packer, program.sample_sha256, bool(program.opaque), offered)
        return cls(condenser(program) if condenser else program, summary)
