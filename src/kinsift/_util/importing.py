"""Importing by name, so that a table of parts loads only those that are used."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


@contextmanager
def needing_torch() -> Iterator[None]:
    """Around imports that may reach PyTorch, which the plain install lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ModuleNotFoundError("this needs PyTorch: pip install 'kinsift[torch]'", name="torch") from error


@needing_torch()
def imported(home: str, package: str | None = None) -> Any:
    """The object at "module:name". With `package`, the module is relative to it."""
    module, name = home.split(":")
    return getattr(import_module(f"{package}.{module}" if package else module), name)
