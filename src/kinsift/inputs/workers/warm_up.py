"""What the workers will import to read a program. This module itself imports nothing slow."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from kinsift.filetypes.identify import is_type
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.workers.launch import starting_early


def _is_native(head: bytes) -> bool:
    return is_type("pe", head) or is_type("elf", head)


def modules_for(head: bytes) -> list[str]:
    """The slow imports behind the commonest formats."""
    native = ["pe", "elf", "native.x86"] if _is_native(head) else []
    return ["kinsift.inputs.program_extractor", *(f"kinsift.programs.{name}" for name in ("read", *native))]


def warming_up(paths: Sequence[Path], options: ReadOptions) -> AbstractContextManager[None]:
    """For a command on a few files, whose wait is mostly imports."""
    with suppress(OSError):
        if paths and paths[0].is_file() and not options.scheduler:
            with paths[0].open("rb") as file:
                head = file.read(4)
            if _is_native(head):
                return starting_early(options.limits.seconds, modules_for(head))
    return nullcontext()
