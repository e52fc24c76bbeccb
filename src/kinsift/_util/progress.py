"""How long work reports on itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

# Called with what is being done, the steps finished and the steps in all. A total of 0 is unknown.
Progress: TypeAlias = Callable[[str, int, int], None]


def silent(task: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""
