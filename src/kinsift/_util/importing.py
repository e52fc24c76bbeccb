"""Importing by name, so that a table of parts loads only those that are used."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

# The libraries that the plain install lacks, by module: each one's name, and the extra that brings it.
_EXTRAS = {
    "gensim": ("gensim", "learned"),
    "pandas": ("pandas", "tables"),
    "PIL": ("Pillow", "images"),
    "pyarrow": ("pyarrow", "tables"),
    "torch": ("PyTorch", "torch"),
    "torch_geometric": ("PyTorch Geometric", "learned"),
}


class MissingExtraError(ModuleNotFoundError):
    """Its message says what to install."""


@contextmanager
def naming_extras() -> Iterator[None]:
    """Around imports that may reach a library which only an extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _EXTRAS or isinstance(error, MissingExtraError):
            raise
        library, extra = _EXTRAS[package]
        raise MissingExtraError(f"this needs {library}: pip install 'kinsift[{extra}]'", name=package) from error


@naming_extras()
def imported(home: str, package: str | None = None) -> Any:
    """The object at "module:name". With `package`, the module is relative to it."""
    module, name = home.split(":")
    return getattr(import_module(f"{package}.{module}" if package else module), name)
