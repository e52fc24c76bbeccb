"""The address that a memory dump's name states."""

from __future__ import annotations

import re

_ADDRESS = "([0-9a-f]{4,16})"
_START = r"(?:^|[/\\!])"
_REST = r"[^/\\!]*$"
_NO_NOTES = r"(?![^/\\!]*\.(?:tag|txt|json|csv)$)"
_DUMP_NAMES = (
    # Malpedia: HASH_dump7_0x002d0000. Volatility: pid.4.vad.0x2d0000-0x2dffff.dmp.
    rf"(?:dump\d*|vad)[_.-]0x{_ADDRESS}(?![0-9a-z]){_REST}",
    # PE-sieve: process_412/2d0000.exe, 2d0000.name.dll and 2d0000.shc, beside its notes on them.
    rf"{_START}process_\d+[/\\]{_ADDRESS}(?<=000)\.{_NO_NOTES}{_REST}",
    rf"{_START}{_ADDRESS}(?<=000)\.shc$",
    # CAPE, for a program that it takes from a process's memory: memory/412_0x002d0000.
    rf"{_START}\d+_0x{_ADDRESS}(?<=000)$",
)
_PATTERNS = [re.compile(name, re.IGNORECASE) for name in _DUMP_NAMES]


def address_in_name(path: str) -> int | None:
    stated = next(filter(None, (pattern.search(path) for pattern in _PATTERNS)), None)
    return int(stated[1], 16) if stated else None
