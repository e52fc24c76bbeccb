"""A library, as the names that its parts bear."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Library:
    name: str
    patterns: str  # regular expressions between white space, of which one must match a whole package
    is_runtime: bool = False  # whether it comes with the language
    ignores_case: bool = False

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(self.patterns.split()), re.IGNORECASE if self.ignores_case else 0)

    def holds(self, package: str) -> bool:
        return self._pattern.fullmatch(package) is not None
