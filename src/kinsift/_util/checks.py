"""Plain messages for settings that cannot work."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Integral
from typing import Any, TypeVar

from kinsift._util.fields import setting_names
from kinsift._util.setting_types import check_values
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
    if unknown := sorted(map(str, set(options) - set(valid))):
        takes = f"it takes {', '.join(sorted(valid))}" if valid else "it takes none"
        raise SettingError(f"{owner} has no option {', '.join(unknown)}: {takes}")


def option_names(create: Callable[..., Any]) -> list[str] | None:
    """A dataclass's settings, or any other callable's parameters. None if it takes any name."""
    if dataclasses.is_dataclass(create):
        return setting_names(create)
    parameters = inspect.signature(create).parameters
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    return None if takes_any else list(parameters)


def created(create: Callable[..., T], owner: str, options: Mapping[str, Any], *arguments: Any) -> T:
    """Call `create` with the user's options. An unknown name is refused with the valid ones, as is an unfit value."""
    if (valid := option_names(create)) is not None:
        check_names(options, valid, owner)
    check_values(create, options)
    return create(*arguments, **options)
