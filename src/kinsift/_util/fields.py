"""What a dataclass field is to a model file: a setting, learned state, or not saved.

A plain field is a setting. It is given to the constructor, and fitting never changes it.
"""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self


def learned(start: Callable[[], Any] = lambda: None) -> Any:
    """A field that fitting fills in. `start` makes its value before that."""
    return dataclasses.field(init=False, repr=False, default_factory=start)


def unsaved(start: Callable[[], Any] = lambda: None) -> Any:
    """A field that the constructor takes and a model file leaves out, such as a device or the user's own module."""
    return dataclasses.field(repr=False, default_factory=start, metadata={"saved": False})


def saved_as(key: str, **options: Any) -> Any:
    """A field that has another name in the file."""
    return dataclasses.field(metadata={"key": key}, **options)


# The metadata of a field whose long arrays a command may get as `CheckedArray` or `LayeredRows`, left in a large file.
READ_IN_PART = {"read_in_part": True}


class Layered(ABC):
    """A value that keeps its latest changes apart. A file that is written whole holds it without such layers."""

    @abstractmethod
    def folded(self) -> Self: ...


def saved_fields(cls: Any) -> dict[str, dataclasses.Field[Any]]:
    """The fields that a model file holds, by their names in it."""
    fields = (field for field in dataclasses.fields(cls) if field.metadata.get("saved", True))
    return {field.metadata.get("key", field.name): field for field in fields}


def setting_names(cls: Any) -> list[str]:
    return [field.name for field in saved_fields(cls).values() if field.init]
