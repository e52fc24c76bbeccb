"""What the workers will import to read a program. This module itself imports nothing slow."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kinsift.filetypes.identify import is_type

FILES_LOOKED_AT = 256
_FEWEST_OF_LONG_RUN, _BYTES_OF_LONG_RUN = 8, 12 << 20


def _readers_of(head: bytes) -> list[str]:
    return [f"kinsift.programs.{name}" for name in ("pe", "elf") if is_type(name, head)]


def modules_for(head: bytes) -> list[str]:
    """The slow imports behind the commonest formats."""
    readers = _readers_of(head)
    return ["kinsift.inputs.program_extractor", *readers, *["kinsift.programs.native.x86"] * len(readers)]


def modules_for_only_file(paths: Sequence[Path]) -> list[str]:
    """A command on one file waits mostly for imports. Of many files, all may well be in the store."""
    head = _head(paths[0]) if len(paths) == 1 else b""
    return modules_for(head) if _readers_of(head) else []


def modules_for_run(first_paths: Sequence[Path]) -> list[str]:
    """Many native programs repay the compiled sweep from the first one on, and the workers then share one copy."""
    native = {path: head for path in first_paths if _readers_of(head := _head(path))}
    with suppress(OSError):
        if len(native) >= _FEWEST_OF_LONG_RUN and sum(path.stat().st_size for path in native) >= _BYTES_OF_LONG_RUN:
            modules = [module for head in native.values() for module in modules_for(head)]
            return [*dict.fromkeys(modules), "kinsift.programs.native.x86_templates"]
    return []


def _head(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4)
    return b""
