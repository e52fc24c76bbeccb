"""The address that a memory dump's name states."""

from __future__ import annotations

import re

# As Malpedia names its dumps (x_dump7_0x002d0000), and Volatility (pid.4.vad.0x2d0000-0x2dffff.dmp).
_DUMP_NAME = re.compile(r"(?i)(?:dump\d*|vad)[_.-]0x([0-9a-f]{4,16})(?![0-9a-z])[^/\\!]*$")


def address_in_name(path: str) -> int | None:
    stated = _DUMP_NAME.search(path)
    return int(stated[1], 16) if stated else None
