"""Plain messages for settings that cannot work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any, TypeVar

T = TypeVar("T")


def chosen(choices: Mapping[str, T], name: Any, setting: str) -> T:
    if not isinstance(name, str) or name not in choices:
        raise ValueError(f"{setting} is one of {', '.join(choices)}, not {name!r}")
    return choices[name]


def positive(**settings: Any) -> None:
    for name, value in settings.items():
        if not isinstance(value, Integral) or int(value) < 1:
            raise ValueError(f"{name} must be a whole number above 0, not {value!r}")


@contextmanager
def needing_extra(reason: str) -> Iterator[None]:
    """Around the import of a library that the main job does without."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{reason}: pip install 'kinsift[learned]'") from error
