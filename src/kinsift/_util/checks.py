"""Plain messages for settings that cannot work."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any, TypeVar

from kinsift.errors import SettingError

T = TypeVar("T")


def chosen(choices: Mapping[str, T], name: Any, setting: str) -> T:
    if not isinstance(name, str) or name not in choices:
        raise SettingError(f"{setting} is one of {', '.join(choices)}, not {name!r}")
    return choices[name]


def positive(**settings: Any) -> None:
    for name, value in settings.items():
        if not isinstance(value, Integral) or int(value) < 1:
            raise SettingError(f"{name} must be a whole number above 0, not {value!r}")


def check_names(options: Iterable[str], valid: Collection[str], owner: str) -> None:
    if unknown := sorted(set(options) - set(valid)):
        takes = f"it takes {', '.join(sorted(valid))}" if valid else "it takes none"
        raise SettingError(f"{owner} has no option {', '.join(unknown)}: {takes}")


def created(create: Callable[..., T], owner: str, options: Mapping[str, Any]) -> T:
    """Call `create` with the user's options. One that its signature lacks is refused, with the valid ones listed."""
    parameters = inspect.signature(create).parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        check_names(options, parameters, owner)
    return create(**options)


@contextmanager
def needing_extra(reason: str) -> Iterator[None]:
    """Around the import of a library that the main job does without."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{reason}: pip install 'kinsift[learned]'") from error
