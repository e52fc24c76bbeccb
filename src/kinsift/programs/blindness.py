"""A benchmark lists languages in a variable, to measure how kinsift does on a runtime that it cannot read."""

from __future__ import annotations

import os

BLIND_VARIABLE = "KINSIFT_BLIND_TO"


def ignored_languages() -> list[str]:
    return sorted(filter(None, os.environ.get(BLIND_VARIABLE, "").lower().split(",")))


def is_heeded(language: str) -> bool:
    return language not in ignored_languages()
