"""What the workers will import to read a program. This module itself imports nothing slow."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kinsift.filetypes.identify import is_type


def _readers_of(head: bytes) -> list[str]:
    return [f"kinsift.programs.{name}" for name in ("pe", "elf") if is_type(name, head)]


def modules_for(head: bytes) -> list[str]:
    """The slow imports behind the commonest formats."""
    readers = _readers_of(head)
    return ["kinsift.inputs.program_extractor", *readers, *["kinsift.programs.native.x86"] * len(readers)]


def modules_for_only_file(paths: Sequence[Path]) -> list[str]:
    """A command on one file waits mostly for imports. Of many files, all may well be in the store."""
    with suppress(OSError):
        if len(paths) == 1 and paths[0].is_file():
            with paths[0].open("rb") as file:
                head = file.read(4)
            return modules_for(head) if _readers_of(head) else []
    return []
