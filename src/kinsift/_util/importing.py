"""Importing by name, so that a table of parts loads only those that are used."""

from __future__ import annotations

from importlib import import_module
from typing import Any


def imported(home: str, package: str | None = None) -> Any:
    """The object at "module:name". With `package`, the module is relative to it."""
    module, name = home.split(":")
    return getattr(import_module(f"{package}.{module}" if package else module), name)
