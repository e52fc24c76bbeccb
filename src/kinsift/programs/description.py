"""What a program's functions do, in terms that survive a change of compiler, options and processor."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Description:
    """Every field is a NumPy array."""
